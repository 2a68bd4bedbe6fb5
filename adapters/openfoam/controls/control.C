// SPDX-License-Identifier: GPL-3.0-or-later

#include "control.H"
#include "checkKeywords.H"
#include "meshLookup.H"

void Foam::drlcouple::control::readRange()
{
    if (dict_.found("choices"))
    {
        if (choices_.size() < 2 || dict_.found("min") || dict_.found("max"))
        {
            FatalIOErrorInFunction(dict_)
                << "'choices' takes two values or more, and replaces 'min' and 'max'"
                << exit(FatalIOError);
        }
        initial_ = dict_.getOrDefault<scalar>("initial", choices_.contains(0) ? 0 : choices_[0]);
        return;
    }

    min_ = dict_.get<scalar>("min");
    max_ = dict_.get<scalar>("max");
    if (min_ >= max_)
    {
        FatalIOErrorInFunction(dict_) << "'min' must be less than 'max'" << exit(FatalIOError);
    }

    // What the server takes for neutral unless it is told, so that a baseline changes nothing
    const scalar neutral = (min_ <= 0 && max_ >= 0) ? 0 : (min_ + max_)/2;
    initial_ = dict_.getOrDefault<scalar>("initial", neutral);
}


Foam::drlcouple::control::control(const dictionary& dict)
:
    dict_(dict),
    choices_(dict.getOrDefault<scalarList>("choices", {})),
    ramp_(dict.getOrDefault<scalar>("ramp", 1)),
    patchName_(dict.getOrDefault<word>("patch", word::null)),
    size_(dict.getOrDefault<label>("size", 1))
{
    checkKeywords(dict, {"min", "max", "choices", "initial", "ramp", "size", "patch", "region"});
    readRange();

    if (ramp_ < 0 || ramp_ > 1)
    {
        FatalIOErrorInFunction(dict)
            << "'ramp' is a share of the interval, from 0 to 1" << exit(FatalIOError);
    }
    if (size_ < 1 || (dict.found("size") && dict.found("patch")))
    {
        FatalIOErrorInFunction(dict)
            << "'size' must be positive, and cannot go with 'patch'" << exit(FatalIOError);
    }
}


void Foam::drlcouple::control::setUp(const Time& runTime)
{
    if (!patchName_.empty())
    {
        faceOrder_.emplace(lookupPatch(lookupMesh(runTime, dict_), dict_).Cf());
        size_ = faceOrder_->totalSize();
    }
}


void Foam::drlcouple::control::updateMesh(const polyMesh& changed) const
{
    if (faceOrder_)
    {
        checkTopology(changed, dict_);
    }
}


void Foam::drlcouple::control::declare(serverLink& link) const
{
    // Uncoupled, the control stays at its initial value. One that is only a guess is left to the
    // server, which makes the same guess and says so.
    const bool known = dict_.found("initial") || initial_ == 0;

    if (choices_.empty())
    {
        link.declareBox(name(), size_, min_, max_);
        if (known && initial_ >= min_ && initial_ <= max_)
        {
            link.declareNeutral(name(), initial_);
        }
    }
    else
    {
        link.declareChoice(name(), size_, choices_.size());
        if (known && choices_.contains(initial_))
        {
            link.declareNeutral(name(), choices_.find(initial_));
        }
    }
}


void Foam::drlcouple::control::reset()
{
    to_.clear();
}


void Foam::drlcouple::control::receive(serverLink& link, const scalar now, const scalar interval)
{
    scalarField target(link.control(name(), size_));
    if (faceOrder_)
    {
        target = faceOrder_->select(target);
    }

    scalarField from(target.size());
    scalarField integralNow(target.size());
    forAll(target, i)
    {
        if (choices_.size())
        {
            target[i] = choices_[label(target[i])];
        }
        from[i] = to_.empty() ? initial_ : to_[i];
        integralNow[i] = integral(i, now);
    }

    if (to_.empty())
    {
        firstStart_ = now;
    }
    start_ = now;
    duration_ = ramp_*interval;
    from_.transfer(from);
    to_.transfer(target);
    integral_.transfer(integralNow);
}


Foam::scalar Foam::drlcouple::control::value(const label i, const scalar t) const
{
    if (to_.empty())
    {
        return initial_;
    }
    if (t >= start_ + duration_)
    {
        return to_[i];
    }
    return t <= start_ ? from_[i] : from_[i] + (to_[i] - from_[i])*(t - start_)/duration_;
}


Foam::scalar Foam::drlcouple::control::integral(const label i, const scalar t) const
{
    if (to_.empty() || t <= firstStart_)
    {
        return initial_*t;
    }

    // A trapezium over the ramp, then a rectangle
    const scalar ramping = min(t - start_, duration_);
    const scalar holding = t - start_ - ramping;
    return integral_[i] + ramping*(from_[i] + value(i, t))/2 + holding*to_[i];
}
