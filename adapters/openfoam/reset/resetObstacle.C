// SPDX-License-Identifier: GPL-3.0-or-later

#include "resetObstacle.H"
#include "cloud.H"
#include "fvOptionList.H"
#include "polyMesh.H"
#include "snapshot.H"

namespace Foam::drlcouple
{

static string obstacleInObject(const std::string& path, const regIOobject& object)
{
    if (const auto* mesh = isA<polyMesh>(object))
    {
        return mesh->dynamic() || mesh->changing() ? "the mesh " + path + " moves or changes" : "";
    }
    if (isA<cloud>(object))
    {
        return path + " holds particles";
    }
    if (const auto* sources = isA<fv::optionList>(object))
    {
        for (const fv::option& source : *sources)
        {
            if (source.coeffs().found("timeStart"))
            {
                return "the source " + source.name() + " has a timeStart, so it cannot be checked";
            }
        }
        return "";
    }

    // OpenFOAM writes what a restart needs, so anything written is state. The exception is a table
    // that every expression with variables makes, and that nothing in a dictionary can fill.
    const bool written =
        object.writeOpt() == IOobject::AUTO_WRITE && object.type() != "exprResultGlobals";
    if (written && !isField(object) && !isA<objectRegistry>(object))
    {
        return path + " (" + object.type() + ") is not a field that can be saved";
    }
    return "";
}


static string obstacleInFunction(const Time& runTime, const dictionary& dict)
{
    // These count their turns, and would not act again until time had caught up with the count
    const wordList counting{"runTime", "adjustable", "adjustableRunTime", "cpuTime", "clockTime"};
    const auto setting = [&](const word& key) { return dict.getOrDefault<word>(key, word::null); };
    const string name = "the function object " + dict.dictName();

    if (counting.contains(setting("executeControl")))
    {
        return name + " has an executeControl other than timeStep";
    }
    if (runTime.isAdjustTimeStep() && setting("writeControl").starts_with("adjustable"))
    {
        return name + " has a writeControl that adjusts the time step";
    }
    if (wordList{"timeActivatedFileUpdate", "runTimeControl"}.contains(setting("type")))
    {
        return name + " changes the case as it runs";
    }
    return "";
}

}


Foam::string Foam::drlcouple::findResetObstacle(const Time& runTime)
{
    string obstacle;
    const auto note = [&](const string& found) { obstacle = obstacle.empty() ? found : obstacle; };

    for (const auto& [path, object] : registeredObjects(runTime))
    {
        note(obstacleInObject(path, *object));
    }

    const dictionary& functions = runTime.controlDict().subDict("functions");
    const functionObjectList& running = runTime.functionObjects();
    forAll(running, i)
    {
        note(obstacleInFunction(runTime, functions.subDict(running[i].name())));
    }
    return obstacle;
}
