// SPDX-License-Identifier: GPL-3.0-or-later

#include "startStates.H"
#include "resetObstacle.H"

void Foam::drlcouple::startStates::saveDue()
{
    // Time schemes make their old-time levels during a run's first two steps
    if (time_.timeIndex() < time_.startTimeIndex() + 2)
    {
        return;
    }

    const scalar now = time_.value() + time_.deltaTValue()/2;
    while (label(starts_.size()) <= target_ && now >= times_[starts_.size()])
    {
        start& reached = starts_.emplace_back(start{time_.timeIndex(), 0, {}, {}});
        if (!blocked(findResetObstacle(time_)))
        {
            reached.state.emplace(time_);
        }
    }
}


Foam::string Foam::drlcouple::startStates::verify(start& reached) const
{
    const fingerprint found = takeFingerprint(time_);
    if (!reached.expected)
    {
        reached.expected = found;
    }

    for (const auto& [name, hash] : *reached.expected)
    {
        const auto iter = found.find(name);
        if (iter == found.end() || iter->second != hash)
        {
            return "after a reset from memory, " + name + " did not replay exactly";
        }
    }
    return string::null;
}


bool Foam::drlcouple::startStates::blocked(const string& found)
{
    const auto keepFirst = [](string& kept, const string& other)
    {
        kept = kept.empty() ? other : kept;
    };
    keepFirst(obstacle_, found);
    Pstream::combineReduce(obstacle_, keepFirst);
    return !obstacle_.empty();
}


Foam::drlcouple::startStates::startStates(Time& runTime, const dictionary& dict)
:
    time_(runTime),
    times_(dict.getOrDefault<scalarList>("startTimes", scalarList(1, runTime.value()))),
    leadIn_(dict.getCheckOrDefault<label>("leadIn", 2, labelMinMax::ge(1)))
{
    Foam::sort(times_);
    if (times_.empty() || times_.front() < time_.value() - time_.deltaTValue()/2)
    {
        FatalIOErrorInFunction(dict)
            << "'startTimes' needs times from " << time_.timeName() << " on: the solver starts"
            << " there, and reaches them by running uncontrolled" << exit(FatalIOError);
    }

    enum class method { automatic, restart };
    const Enum<method> methods{{method::automatic, "auto"}, {method::restart, "restart"}};
    if (methods.getOrDefault("reset", dict, method::automatic) == method::restart)
    {
        obstacle_ = "the controlDict says 'reset restart'";
    }
}


bool Foam::drlcouple::startStates::headFor(const label index)
{
    const bool untouched = target_ < 0;
    target_ = index;
    if (untouched)
    {
        return true;
    }

    // A start that the process has not passed yet lies beyond the latest one that it has
    const start& nearest = starts_[min(target_, label(starts_.size()) - 1)];
    if (blocked(findResetObstacle(time_)) || blocked(nearest.state->restore(time_)))
    {
        return false;
    }

    saveDue();
    return true;
}


void Foam::drlcouple::startStates::adjustTimeStep()
{
    for (const start& candidate : starts_)
    {
        if (candidate.timeIndex == time_.timeIndex() && candidate.deltaT > 0)
        {
            time_.setDeltaT(candidate.deltaT, false);
        }
    }
}


Foam::drlcouple::startStates::progress Foam::drlcouple::startStates::afterTimeStep()
{
    saveDue();

    for (start& candidate : starts_)
    {
        const label steps = time_.timeIndex() - candidate.timeIndex;
        if (steps == 1)
        {
            candidate.deltaT = time_.deltaTValue();
        }
        if (steps == leadIn_ && candidate.state)
        {
            const string difference = verify(candidate);
            if (returnReduceOr(!difference.empty()) && blocked(difference))
            {
                return progress::needsRestart;
            }
        }
    }

    const bool arrived =
        target_ < label(starts_.size())
     && time_.timeIndex() == starts_[target_].timeIndex + leadIn_;
    return arrived ? progress::arrived : progress::onTheWay;
}
