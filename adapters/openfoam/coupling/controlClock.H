// SPDX-License-Identifier: GPL-3.0-or-later
//
// Says when the next control is due, and makes the time steps hit that moment.

#ifndef drlcouple_controlClock_H
#define drlcouple_controlClock_H

#include "Time.H"

namespace Foam::drlcouple
{

class controlClock
{
    Time& time_;

    //- Where the interval was read, for messages
    const dictionary& dict_;

    const scalar interval_;

    scalar due_ = GREAT;

    //- Times that differ by less are the same, but for round-off
    scalar tolerance() const { return 1e-4*time_.deltaTValue(); }

    void failToHit() const;

public:

    controlClock(Time& runTime, const dictionary& dict);

    scalar interval() const { return interval_; }

    //- Begin a control step now
    void start() { due_ = time_.value() + interval_; }

    //- No control is due until the next start
    void stop() { due_ = GREAT; }

    bool running() const { return due_ < GREAT; }

    //- Whether the control step ends now. Fatal if the solver has stepped past its end.
    bool due() const;

    //- Shorten an adjustable time step, so that equal steps fill the rest of the control step
    void adjustTimeStep();
};

}

#endif
