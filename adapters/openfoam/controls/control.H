// SPDX-License-Identifier: GPL-3.0-or-later
//
// One control: what the server may send for it, and its values in time between two exchanges.

#ifndef drlcouple_control_H
#define drlcouple_control_H

#include "Time.H"
#include "globalOrder.H"
#include "polyMesh.H"
#include "serverLink.H"

namespace Foam::drlcouple
{

class control
{
    const dictionary dict_;

    //- The values that a discrete control picks from; empty for a continuous one
    const scalarList choices_;

    scalar min_ = 0;
    scalar max_ = 0;

    //- The value until an episode's first control
    scalar initial_ = 0;

    //- The share of a control step that it takes to reach a new value
    const scalar ramp_;

    //- With a patch, the control has a value for each of its faces
    const word patchName_;

    std::optional<globalOrder> faceOrder_;

    //- How many values the server sends
    label size_;

    //- The present control step. Until the first, the fields are empty.
    scalar start_ = 0;
    scalar duration_ = 0;
    scalarField from_;
    scalarField to_;

    //- The integral from time zero to start_
    scalarField integral_;

    //- When the episode's first control came
    scalar firstStart_ = 0;

    void readRange();

public:

    explicit control(const dictionary& dict);

    const dictionary& dict() const { return dict_; }

    word name() const { return dict_.dictName(); }

    const word& patchName() const { return patchName_; }

    label size() const { return size_; }

    //- Find the patch's faces, once the mesh exists. Collective.
    void setUp(const Time& runTime);

    //- A mesh has changed its topology
    void updateMesh(const polyMesh& changed) const;

    void declare(serverLink& link) const;

    //- Go back to the initial value
    void reset();

    //- Begin a control step with the values of the last exchange
    void receive(serverLink& link, const scalar now, const scalar interval);

    //- Value i at time t. With a patch, i is one of this rank's faces.
    scalar value(const label i, const scalar t) const;

    //- The integral of value i from time zero to t
    scalar integral(const label i, const scalar t) const;
};

}

#endif
