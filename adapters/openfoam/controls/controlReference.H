// SPDX-License-Identifier: GPL-3.0-or-later
//
// The entries 'control' and 'index', by which a Function1 or PatchFunction1 names its control.

#ifndef drlcouple_controlReference_H
#define drlcouple_controlReference_H

#include "control.H"

namespace Foam::drlcouple
{

class controlReference
{
    //- A copy, for messages
    const dictionary dict_;

    //- The patch whose faces the user can tell apart, if any
    const word patchName_;

    word name_;

    label index_ = 0;

    mutable const control* control_ = nullptr;

    //- Null while the controls are unread, which lasts to the first time step without a registry
    const control* find() const;

    void check(const control& c) const;

    label element(const label facei) const;

public:

    controlReference
    (
        const word& entryName,
        const dictionary& dict,
        const objectRegistry* obrPtr,
        const word& patchName = word::null
    );

    bool perFace() const;

    //- The face matters only to a control with a value for each
    scalar value(const scalar t, const label facei = 0) const;

    scalar integrate(const scalar t1, const scalar t2, const label facei = 0) const;

    void writeEntries(Ostream& os) const;
};

}

#endif
