// SPDX-License-Identifier: GPL-3.0-or-later

#include "controlClock.H"

void Foam::drlcouple::controlClock::failToHit() const
{
    FatalIOErrorInFunction(dict_)
        << "'interval' " << interval_ << " is not a whole number of time steps of "
        << time_.deltaTValue() << ". Change it or deltaT, or set adjustTimeStep if the solver"
        << " supports that." << exit(FatalIOError);
}


Foam::drlcouple::controlClock::controlClock(Time& runTime, const dictionary& dict)
:
    time_(runTime),
    dict_(dict),
    interval_(dict.get<scalar>("interval"))
{
    if (interval_ <= 0)
    {
        FatalIOErrorInFunction(dict) << "'interval' must be positive" << exit(FatalIOError);
    }

    const scalar deltaT = time_.deltaTValue();
    const scalar steps = max(std::round(interval_/deltaT), scalar(1));
    if (!time_.isAdjustTimeStep() && mag(steps*deltaT - interval_) > tolerance())
    {
        failToHit();
    }
}


bool Foam::drlcouple::controlClock::due() const
{
    if (time_.value() > due_ + tolerance())
    {
        failToHit();
    }
    return time_.value() >= due_ - tolerance();
}


void Foam::drlcouple::controlClock::adjustTimeStep()
{
    const scalar left = due_ - time_.value();
    const scalar steps = max(std::ceil((left - tolerance())/time_.deltaTValue()), scalar(1));
    time_.setDeltaT(left/steps, false);
}
