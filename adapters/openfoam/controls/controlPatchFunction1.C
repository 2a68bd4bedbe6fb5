// SPDX-License-Identifier: GPL-3.0-or-later

// The PatchFunction1 'drlcouple': offset + gain*control(t) on each face. The gain and the offset
// are PatchFunction1s themselves, so either can be a profile.

#include "PatchFunction1.H"
#include "controlReference.H"
#include "polyMesh.H"

namespace Foam::PatchFunction1Types
{

template<class Type>
class ControlField
:
    public PatchFunction1<Type>
{
    const drlcouple::controlReference control_;

    //- Null for one
    autoPtr<PatchFunction1<Type>> gain_;

    //- Null for zero
    autoPtr<PatchFunction1<Type>> offset_;

    tmp<Field<Type>> gain(const scalar t) const
    {
        return gain_ ? gain_->value(t) : tmp<Field<Type>>::New(this->size(), pTraits<Type>::one);
    }

public:

    TypeName("drlcouple");

    ControlField
    (
        const polyPatch& pp,
        const word& type,
        const word& entryName,
        const dictionary& dict,
        const bool faceValues
    )
    :
        PatchFunction1<Type>(pp, entryName, faceValues),
        control_(entryName, dict, &pp.boundaryMesh().mesh(), faceValues ? pp.name() : word::null)
    {
        drlcouple::serverLink::reportErrors([&]
        {
            // A vector's gain is its direction, for which there is no default
            const bool needsGain = !std::is_same_v<Type, scalar>;
            gain_ = PatchFunction1<Type>::New(pp, "gain", dict, faceValues, needsGain);
            offset_ = PatchFunction1<Type>::NewIfPresent(pp, "offset", dict, faceValues);
        });
    }

    ControlField(const ControlField& rhs, const polyPatch& pp)
    :
        PatchFunction1<Type>(rhs, pp),
        control_(rhs.control_),
        gain_(rhs.gain_.clone(pp)),
        offset_(rhs.offset_.clone(pp))
    {}

    tmp<PatchFunction1<Type>> clone() const override
    {
        return clone(this->patch());
    }

    tmp<PatchFunction1<Type>> clone(const polyPatch& pp) const override
    {
        return PatchFunction1<Type>::Clone(*this, pp);
    }

    bool uniform() const override
    {
        return
            !control_.perFace() && (!gain_ || gain_->uniform()) && (!offset_ || offset_->uniform());
    }

    tmp<Field<Type>> value(const scalar t) const override
    {
        scalarField values(this->size());
        forAll(values, facei)
        {
            values[facei] = control_.value(t, facei);
        }
        return offset_ ? offset_->value(t) + gain(t)*values : gain(t)*values;
    }

    //- Exact for a gain that is constant in time
    tmp<Field<Type>> integrate(const scalar t1, const scalar t2) const override
    {
        scalarField integrals(this->size());
        forAll(integrals, facei)
        {
            integrals[facei] = control_.integrate(t1, t2, facei);
        }
        tmp<Field<Type>> scaled = gain((t1 + t2)/2)*integrals;
        return offset_ ? offset_->integrate(t1, t2) + scaled : scaled;
    }

    void autoMap(const FieldMapper& mapper) override
    {
        if (gain_) gain_->autoMap(mapper);
        if (offset_) offset_->autoMap(mapper);
    }

    void rmap(const PatchFunction1<Type>& other, const labelList& addressing) override
    {
        const auto& rhs = refCast<const ControlField>(other);
        if (gain_) gain_->rmap(*rhs.gain_, addressing);
        if (offset_) offset_->rmap(*rhs.offset_, addressing);
    }

    void writeData(Ostream& os) const override
    {
        os.beginBlock(this->name());
        control_.writeEntries(os);
        if (gain_) gain_->writeData(os);
        if (offset_) offset_->writeData(os);
        os.endBlock();
    }
};

}


namespace Foam
{
    makePatchFunction1Type(ControlField, scalar);
    makePatchFunction1Type(ControlField, vector);
}
