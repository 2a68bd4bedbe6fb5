// SPDX-License-Identifier: GPL-3.0-or-later

// The Function1 'drlcouple': offset + gain*control(t).

#include "Function1.H"
#include "controlReference.H"

namespace Foam::Function1Types
{

template<class Type>
class Control
:
    public Function1<Type>
{
    const drlcouple::controlReference control_;

    Type gain_ = pTraits<Type>::one;

    Type offset_ = Zero;

public:

    TypeName("drlcouple");

    Control(const word& entryName, const dictionary& dict, const objectRegistry* obrPtr = nullptr)
    :
        Function1<Type>(entryName, dict, obrPtr),
        control_(entryName, dict, obrPtr)
    {
        drlcouple::serverLink::reportErrors([&]
        {
            // A vector's gain is its direction, for which there is no default
            if (dict.found("gain") || !std::is_same_v<Type, scalar>)
            {
                dict.readEntry("gain", gain_);
            }
            dict.readIfPresent("offset", offset_);
        });
    }

    Type value(const scalar t) const override
    {
        return offset_ + gain_*control_.value(t);
    }

    Type integrate(const scalar t1, const scalar t2) const override
    {
        return offset_*(t2 - t1) + gain_*control_.integrate(t1, t2);
    }

    void writeData(Ostream& os) const override
    {
        os.beginBlock(this->name());
        control_.writeEntries(os);
        os.writeEntry("gain", gain_);
        os.writeEntry("offset", offset_);
        os.endBlock();
    }
};

}


namespace Foam
{
    makeFunction1Type(Control, scalar);
    makeFunction1Type(Control, vector);
}
