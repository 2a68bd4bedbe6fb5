// SPDX-License-Identifier: GPL-3.0-or-later

#include "coupling.H"
#include "addToRunTimeSelectionTable.H"
#include "checkKeywords.H"
#include "controlTable.H"
#include "mapPolyMesh.H"

namespace Foam::drlcouple
{
    defineTypeNameAndDebug(coupling, 0);
    addToRunTimeSelectionTable(functionObject, coupling, dictionary);
}


void Foam::drlcouple::coupling::holdSolver()
{
    time_.setEndTime(GREAT);
    fieldOutput::disableSolverWrites(time_);

    // Function objects keep their results as text, at this precision
    IOstream::defaultPrecision(std::max(IOstream::defaultPrecision(), 12u));
}


void Foam::drlcouple::coupling::setUp()
{
    if (time_.functionObjects().findObjectID(name()) != time_.functionObjects().size() - 1)
    {
        FatalIOErrorInFunction(dict_)
            << "'" << name() << "' must be the last entry of 'functions', or it would read"
            << " the fields and results of the time step before" << exit(FatalIOError);
    }

    const dictionary& signalsDict = dict_.subDict("signals");
    for (const word& signalName : signalsDict.toc())
    {
        signals_.push_back(signalSource::New(time_, signalsDict.subDict(signalName)));
    }
    if (signals_.empty())
    {
        FatalIOErrorInFunction(signalsDict) << "No signal is declared" << exit(FatalIOError);
    }

    controlTable::checkUsed();
    for (control& c : controlTable::all())
    {
        c.setUp(time_);
    }

    if (coupled_)
    {
        link_.emplace();
        for (const control& c : controlTable::all())
        {
            c.declare(*link_);
        }
        link_->connect(clock_->interval());
        beginEpisode();
    }
}


void Foam::drlcouple::coupling::afterTimeStep()
{
    if (clock_->running())
    {
        for (signalSource& source : signals_)
        {
            source.accumulate();
        }
        if (clock_->due())
        {
            exchange();
        }
        return;
    }

    switch (starts_->afterTimeStep())
    {
        case startStates::progress::onTheWay: break;
        case startStates::progress::arrived: exchange(); break;
        case startStates::progress::needsRestart: leaveForRestart(); break;
    }
}


void Foam::drlcouple::coupling::beginEpisode()
{
    step_ = 0;
    clock_->stop();
    output_.reset();
    for (control& c : controlTable::all())
    {
        c.reset();
    }

    const auto episode = link_->nextEpisode();
    if (!episode)
    {
        leave();
    }
    else if (!starts_->headFor(link_->pickStart(starts_->size())))
    {
        leaveForRestart();
    }
    else if (!episode->output.empty())
    {
        output_.emplace(time_, episode->output);
    }
}


void Foam::drlcouple::coupling::exchange()
{
    if (output_ && step_ % writeEvery_ == 0)
    {
        output_->write();
    }

    for (signalSource& source : signals_)
    {
        source.send(*link_);
    }

    if (!link_->exchange())
    {
        beginEpisode();
        return;
    }

    ++step_;
    clock_->start();
    for (control& c : controlTable::all())
    {
        c.receive(*link_, time_.value(), clock_->interval());
    }
}


void Foam::drlcouple::coupling::leave()
{
    link_.reset();
    time_.setEndTime(-GREAT);
}


void Foam::drlcouple::coupling::leaveForRestart()
{
    const string& obstacle = starts_->obstacle();
    Info<< "drlcouple: the next episode needs a new process: " << obstacle.c_str() << endl;
    link_->leave(obstacle);
    leave();
}


Foam::drlcouple::coupling::coupling(const word& name, const Time& runTime, const dictionary& dict)
:
    functionObject(name),
    time_(const_cast<Time&>(runTime)),
    dict_(dict),
    coupled_(serverLink::available())
{
    serverLink::reportErrors([&]
    {
        checkKeywords
        (
            dict_,
            {
                "type", "libs", "enabled", "interval", "signals", "controls",
                "startTimes", "reset", "leadIn", "writeEvery"
            }
        );
        writeEvery_ = dict_.getCheckOrDefault<label>("writeEvery", 1, labelMinMax::ge(1));
        controlTable::read(time_);
        clock_.emplace(time_, dict_);

        if (coupled_)
        {
            starts_.emplace(time_, dict_);
            holdSolver();
        }
        else
        {
            Info<< "drlcouple: DRLCOUPLE_SERVER is not set, so this run is uncontrolled" << endl;
        }
    });
}


bool Foam::drlcouple::coupling::execute()
{
    if (functionObject::postProcess)
    {
        return true;
    }

    serverLink::reportErrors([&]
    {
        if (signals_.empty())
        {
            setUp();
        }
        if (link_)
        {
            // Again, since OpenFOAM rereads a controlDict that was modified
            holdSolver();
            afterTimeStep();
        }
        for (signalSource& source : signals_)
        {
            source.beforeTimeStep();
        }
    });
    return true;
}


bool Foam::drlcouple::coupling::adjustTimeStep()
{
    if (clock_->running())
    {
        clock_->adjustTimeStep();
    }
    else if (starts_)
    {
        starts_->adjustTimeStep();
    }
    return true;
}


void Foam::drlcouple::coupling::updateMesh(const mapPolyMesh& map)
{
    serverLink::reportErrors([&]
    {
        for (const signalSource& source : signals_)
        {
            source.updateMesh(map.mesh());
        }
        for (const control& c : controlTable::all())
        {
            c.updateMesh(map.mesh());
        }
    });
}
