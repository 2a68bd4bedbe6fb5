// SPDX-License-Identifier: GPL-3.0-or-later

#include "fieldOutput.H"
#include "polyMesh.H"

#include <fstream>

namespace Foam::drlcouple
{

namespace fs = std::filesystem;

//- Time has no setters for these
struct timeSettings : Time
{
    static constexpr auto writeControl = &timeSettings::writeControl_;
    static constexpr auto purgeWrite = &timeSettings::purgeWrite_;
    static constexpr auto namePrecision = &timeSettings::precision_;
};


static void copyFolder(const std::string& from, const fs::path& to)
{
    if (fs::exists(from))
    {
        fs::create_directories(to);
        fs::copy(from, to, fs::copy_options::recursive | fs::copy_options::overwrite_existing);
    }
}

}


void Foam::drlcouple::fieldOutput::disableSolverWrites(Time& runTime)
{
    runTime.*timeSettings::writeControl = Time::wcNone;
    runTime.*timeSettings::purgeWrite = 0;
}


Foam::drlcouple::fieldOutput::fieldOutput(Time& runTime, const fs::path& folder)
:
    time_(runTime),
    folder_(UPstream::parRun() ? folder/runTime.caseName().name().c_str() : folder)
{
    if (fileHandler().type() != "uncollated")
    {
        FatalErrorInFunction
            << "Writing an episode's fields needs 'fileHandler uncollated'" << exit(FatalError);
    }

    if (UPstream::master())
    {
        copyFolder(time_.globalPath()/time_.system(), folder/"system");
        copyFolder(time_.globalPath()/time_.constant(), folder/"constant");
        std::ofstream(folder/"case.foam");
    }

    for (const polyMesh& mesh : time_.csorted<polyMesh>())
    {
        // Either may lie in a time directory, as after renumberMesh without -overwrite
        for (const fileName& instance : {mesh.facesInstance(), mesh.pointsInstance()})
        {
            const std::string meshDir = mesh.meshDir();
            copyFolder(time_.path()/instance/meshDir, folder_/"constant"/meshDir);
        }
    }
}


void Foam::drlcouple::fieldOutput::write()
{
    const TimeState state(time_);
    const fileName caseName(time_.caseName());
    const int precision = *timeSettings::namePrecision;
    const int allowSpace = std::exchange(fileName::allowSpaceInFileName, 1);

    // Everything is written under rootPath/caseName, of which only the second can change
    time_.caseName() = fs::relative(folder_, time_.rootPath().c_str()).string();
    *timeSettings::namePrecision = max(precision, 10);
    time_.setTime(time_.value(), time_.timeIndex());

    time_.writeNow();

    fileName::allowSpaceInFileName = allowSpace;
    *timeSettings::namePrecision = precision;
    time_.caseName() = caseName;
    static_cast<TimeState&>(time_) = state;
}
