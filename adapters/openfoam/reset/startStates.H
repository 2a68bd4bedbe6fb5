// SPDX-License-Identifier: GPL-3.0-or-later
//
// Brings the solver to the state in which an episode begins, or finds that only a new process can.
//
// A start state is the uncontrolled flow a few time steps, the lead-in, after a start time. The
// first time that the process passes there, it takes a snapshot at the start time and a fingerprint
// at the end of the lead-in. Later episodes restore the snapshot and replay the lead-in, and begin
// only if that gives the same fingerprint: state that the snapshot missed shows up as a difference.

#ifndef drlcouple_startStates_H
#define drlcouple_startStates_H

#include "snapshot.H"

#include <optional>

namespace Foam::drlcouple
{

class startStates
{
    struct start
    {
        label timeIndex;

        //- The time step that followed; zero until it has been taken
        scalar deltaT = 0;

        std::optional<snapshot> state;

        std::optional<fingerprint> expected;
    };

    Time& time_;

    //- Ascending
    scalarList times_;

    const label leadIn_;

    //- Why each episode needs a new process, if it does
    string obstacle_;

    //- One for each of the times that this process has passed
    std::vector<start> starts_;

    //- Where the next episode starts; negative before the first
    label target_ = -1;

    //- Take snapshots for the start times that have just been reached
    void saveDue();

    //- Record or compare the fingerprint. Returns what differs on this rank, or nothing.
    string verify(start& reached) const;

    //- Agree among the ranks on whether there is an obstacle, given this rank's
    bool blocked(const string& found);

public:

    enum class progress { onTheWay, arrived, needsRestart };

    startStates(Time& runTime, const dictionary& dict);

    label size() const noexcept { return times_.size(); }

    //- Why the next episode takes a new process, once headFor or afterTimeStep has said so
    const string& obstacle() const noexcept { return obstacle_; }

    //- Rewind for the start of that index. False if that takes a new process. Collective.
    bool headFor(const label index);

    //- Repeat the time step that followed a start time. Some solvers choose it from a Courant
    //  number that they keep from the step before, where no snapshot sees it.
    void adjustTimeStep();

    //- Call after each time step until the episode begins. Collective.
    progress afterTimeStep();
};

}

#endif
