// SPDX-License-Identifier: GPL-3.0-or-later

#include "controlTable.H"

namespace Foam::drlcouple::controlTable
{

static PtrList<control> controls;

static wordHashSet used;


static const dictionary& couplingDict(const Time& runTime)
{
    DynamicList<const dictionary*> found;
    if (const dictionary* functions = runTime.controlDict().findDict("functions"))
    {
        for (const entry& e : *functions)
        {
            if (e.isDict() && e.dict().getOrDefault<word>("type", word::null) == "drlcouple")
            {
                found.push_back(e.dictPtr());
            }
        }
    }

    if (found.size() != 1)
    {
        FatalIOErrorInFunction(runTime.controlDict())
            << "'functions' needs one entry of type drlcouple, and has " << found.size()
            << exit(FatalIOError);
    }
    return *found.front();
}

}


void Foam::drlcouple::controlTable::read(const Time& runTime)
{
    if (controls.size())
    {
        return;
    }

    // This is the adapter's first chance to act. A case that has been run to its endTime would
    // otherwise exit before it had made its function objects.
    if (serverLink::available())
    {
        const_cast<Time&>(runTime).setEndTime(GREAT);
    }

    const dictionary& dict = couplingDict(runTime).subDict("controls");
    for (const word& name : dict.toc())
    {
        controls.emplace_back(dict.subDict(name));
    }
    if (controls.empty())
    {
        FatalIOErrorInFunction(dict) << "No control is declared" << exit(FatalIOError);
    }
}


Foam::PtrList<Foam::drlcouple::control>& Foam::drlcouple::controlTable::all()
{
    return controls;
}


void Foam::drlcouple::controlTable::markUsed(const word& name)
{
    used.insert(name);
}


void Foam::drlcouple::controlTable::checkUsed()
{
    for (const control& c : controls)
    {
        if (!returnReduceOr(used.contains(c.name())))
        {
            FatalIOErrorInFunction(c.dict())
                << "Nothing uses this control. Give a boundary condition or a source the value"
                << " { type drlcouple; control " << c.name() << "; }, in the time directory"
                << " that the solver starts from." << exit(FatalIOError);
        }
    }
}
