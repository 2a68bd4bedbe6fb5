// SPDX-License-Identifier: GPL-3.0-or-later
//
// The function object 'drlcouple', which turns the solver's time loop into episodes. It runs after
// each time step. See docs/openfoam.md for its dictionary.

#ifndef drlcouple_coupling_H
#define drlcouple_coupling_H

#include "controlClock.H"
#include "fieldOutput.H"
#include "functionObject.H"
#include "serverLink.H"
#include "signalSource.H"
#include "startStates.H"

namespace Foam::drlcouple
{

class coupling
:
    public functionObject
{
    Time& time_;

    const dictionary dict_;

    //- Without a server the case runs as usual, with each control at its initial value
    const bool coupled_;

    //- Control steps between writes, in an episode whose fields are asked for
    label writeEvery_ = 1;

    //- Control steps so far in this episode
    label step_ = 0;

    PtrList<signalSource> signals_;

    std::optional<controlClock> clock_;

    std::optional<startStates> starts_;

    std::optional<serverLink> link_;

    std::optional<fieldOutput> output_;

    //- Keep the solver from ending or writing by itself
    void holdSolver();

    //- After the first time step, when every field and result exists
    void setUp();

    void afterTimeStep();

    void beginEpisode();

    void exchange();

    //- Say goodbye and let the solver exit
    void leave();

    //- Leave, and tell the server why the next episode takes a new process
    void leaveForRestart();

public:

    TypeName("drlcouple");

    coupling(const word& name, const Time& runTime, const dictionary& dict);

    bool execute() override;

    bool adjustTimeStep() override;

    void updateMesh(const mapPolyMesh& map) override;

    bool write() override { return true; }
};

}

#endif
