// SPDX-License-Identifier: GPL-3.0-or-later
//
// The controls that the controlDict declares. They belong to the process rather than to the
// function object: boundary conditions are read first, and not every Function1 has a registry.

#ifndef drlcouple_controlTable_H
#define drlcouple_controlTable_H

#include "control.H"

namespace Foam::drlcouple::controlTable
{

//- Read the controls from the function object's dictionary, unless that is done
void read(const Time& runTime);

//- Empty until they are read
PtrList<control>& all();

//- Note that something in the case takes its value from this control
void markUsed(const word& name);

//- Fatal if a control drives nothing
void checkUsed();

}

#endif
