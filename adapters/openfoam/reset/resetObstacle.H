// SPDX-License-Identifier: GPL-3.0-or-later
//
// Looks for state that a snapshot does not hold. The replay in startStates finds whatever acts at
// once; this also finds what might act only later in an episode.

#ifndef drlcouple_resetObstacle_H
#define drlcouple_resetObstacle_H

#include "Time.H"

namespace Foam::drlcouple
{

//- Why the case cannot be reset from memory, as far as this rank can tell, or nothing
string findResetObstacle(const Time& runTime);

}

#endif
