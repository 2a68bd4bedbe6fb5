// SPDX-License-Identifier: GPL-3.0-or-later
//
// OpenFOAM ignores an entry that nothing reads, which would hide a misspelt one.

#ifndef drlcouple_checkKeywords_H
#define drlcouple_checkKeywords_H

#include "dictionary.H"

namespace Foam::drlcouple
{

//- Fatal if the dictionary has an entry that is not among the valid ones
void checkKeywords(const dictionary& dict, const wordList& valid);

}

#endif
