// SPDX-License-Identifier: GPL-3.0-or-later

#include "controlReference.H"
#include "checkKeywords.H"
#include "controlTable.H"

const Foam::drlcouple::control* Foam::drlcouple::controlReference::find() const
{
    if (control_ || controlTable::all().empty())
    {
        return control_;
    }

    serverLink::reportErrors([&]
    {
        wordList names;
        for (const control& c : controlTable::all())
        {
            if (c.name() == name_)
            {
                check(c);
                control_ = &c;
                return;
            }
            names.push_back(c.name());
        }

        FatalIOErrorInFunction(dict_)
            << "'control' " << name_ << " is not declared in the controlDict. Controls: "
            << flatOutput(names) << exit(FatalIOError);
    });
    return control_;
}


void Foam::drlcouple::controlReference::check(const control& c) const
{
    if (c.patchName().empty())
    {
        if (index_ < 0 || index_ >= c.size() || (c.size() > 1 && !dict_.found("index")))
        {
            FatalIOErrorInFunction(dict_)
                << "'index' must say which value of the control " << name_ << " to use, from 0 to "
                << c.size() - 1 << exit(FatalIOError);
        }
    }
    else if (c.patchName() != patchName_ || dict_.found("index"))
    {
        FatalIOErrorInFunction(dict_)
            << "'control' " << name_ << " has a value for each face of " << c.patchName()
            << ". Use it there, without 'index', in a condition that takes a PatchFunction1"
            << " (uniformFixedValue, uniformNormalFixedValue, uniformFixedGradient)."
            << exit(FatalIOError);
    }
}


Foam::label Foam::drlcouple::controlReference::element(const label facei) const
{
    return perFace() ? facei : index_;
}


Foam::drlcouple::controlReference::controlReference
(
    const word& entryName,
    const dictionary& dict,
    const objectRegistry* obrPtr,
    const word& patchName
)
:
    dict_(dict),
    patchName_(patchName)
{
    serverLink::reportErrors([&]
    {
        // In the inline form, "omega drlcouple;", the dictionary is shared with its owner
        if (!dict.found(entryName))
        {
            checkKeywords(dict, {"type", "control", "index", "gain", "offset"});
        }
        dict.readEntry("control", name_);
        dict.readIfPresent("index", index_);
        controlTable::markUsed(name_);

        if (obrPtr)
        {
            controlTable::read(obrPtr->time());
        }
    });
    find();
}


bool Foam::drlcouple::controlReference::perFace() const
{
    return find() && !control_->patchName().empty();
}


Foam::scalar Foam::drlcouple::controlReference::value(const scalar t, const label facei) const
{
    return find() ? control_->value(element(facei), t) : 0;
}


Foam::scalar Foam::drlcouple::controlReference::integrate
(
    const scalar t1,
    const scalar t2,
    const label facei
) const
{
    const label i = element(facei);
    return find() ? control_->integral(i, t2) - control_->integral(i, t1) : 0;
}


void Foam::drlcouple::controlReference::writeEntries(Ostream& os) const
{
    os.writeEntry("type", word("drlcouple"));
    os.writeEntry("control", name_);
    if (dict_.found("index"))
    {
        os.writeEntry("index", index_);
    }
}
