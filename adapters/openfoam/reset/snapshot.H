// SPDX-License-Identifier: GPL-3.0-or-later
//
// The solver's state between two time steps, as far as OpenFOAM's registries show it.

#ifndef drlcouple_snapshot_H
#define drlcouple_snapshot_H

#include "Time.H"
#include "fieldState.H"

#include <map>
#include <vector>

namespace Foam::drlcouple
{

//- Every object in the registry and in those below it, by path
std::map<std::string, regIOobject*> registeredObjects(const objectRegistry& registry);


//- A hash of each part of the state, by name
using fingerprint = std::map<std::string, size_t>;

fingerprint takeFingerprint(const Time& runTime);


class snapshot
{
    const TimeState time_;

    //- The function objects' results and properties
    const dictionary properties_;

    //- By path, in the order of their last change
    std::vector<std::pair<std::string, fieldRestorer>> fields_;

public:

    explicit snapshot(const Time& runTime);

    //- Returns why that failed on this rank, or nothing
    string restore(Time& runTime) const;
};

}

#endif
