// SPDX-License-Identifier: GPL-3.0-or-later
//
// Saves, restores and fingerprints a registered field of any type.

#ifndef drlcouple_fieldState_H
#define drlcouple_fieldState_H

#include "regIOobject.H"

#include <functional>

namespace Foam::drlcouple
{

//- Puts saved values back into the field. False if they no longer fit.
using fieldRestorer = std::function<bool(regIOobject&)>;

//- Whether the other two functions take this object. Old-time levels are fields of their own.
bool isField(const regIOobject& object);

fieldRestorer saveField(const regIOobject& field);

//- A hash of every bit of the values, and of all that the boundary conditions write
size_t hashField(const regIOobject& field);

}

#endif
