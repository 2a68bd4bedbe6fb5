// SPDX-License-Identifier: GPL-3.0-or-later
//
// Writes an episode's fields into a folder of the server's choice, as a case that ParaView opens.
// The solver's own case is never written to.

#ifndef drlcouple_fieldOutput_H
#define drlcouple_fieldOutput_H

#include "Time.H"

#include <filesystem>

namespace Foam::drlcouple
{

class fieldOutput
{
    Time& time_;

    //- This rank's part of the output case
    std::filesystem::path folder_;

public:

    //- Keep the solver from writing at the times in its controlDict
    static void disableSolverWrites(Time& runTime);

    //- Copy the mesh and the dictionaries into the folder
    fieldOutput(Time& runTime, const std::filesystem::path& folder);

    //- Write what the solver would write, for the present time
    void write();
};

}

#endif
