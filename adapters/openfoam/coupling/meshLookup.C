// SPDX-License-Identifier: GPL-3.0-or-later

#include "meshLookup.H"
#include "Time.H"

const Foam::fvMesh& Foam::drlcouple::lookupMesh(const Time& runTime, const dictionary& dict)
{
    const word name = dict.getOrDefault<word>("region", polyMesh::defaultRegion);
    const auto* mesh = runTime.findObject<fvMesh>(name);
    if (!mesh)
    {
        FatalIOErrorInFunction(dict)
            << "No 'region' " << name << ". Regions: "
            << flatOutput(runTime.sortedNames<fvMesh>()) << exit(FatalIOError);
    }
    return *mesh;
}


const Foam::fvPatch& Foam::drlcouple::lookupPatch(const fvMesh& mesh, const dictionary& dict)
{
    const word name = dict.get<word>("patch");
    const label patchi = mesh.boundaryMesh().findPatchID(name);
    if (!returnReduceOr(patchi >= 0 && mesh.boundary()[patchi].size()))
    {
        FatalIOErrorInFunction(dict)
            << "'patch' " << name << " does not exist or is empty. Patches: "
            << flatOutput(mesh.boundaryMesh().names()) << exit(FatalIOError);
    }
    return mesh.boundary()[name];
}


const Foam::cellZone& Foam::drlcouple::lookupCellZone(const fvMesh& mesh, const dictionary& dict)
{
    const word name = dict.get<word>("zone");
    const cellZone* zone = mesh.cellZones().cfindZone(name);
    if (!returnReduceOr(zone && zone->size()))
    {
        FatalIOErrorInFunction(dict)
            << "'zone' " << name << " does not exist or is empty. Cell zones: "
            << flatOutput(mesh.cellZones().names()) << exit(FatalIOError);
    }
    return mesh.cellZones()[name];
}


void Foam::drlcouple::checkTopology(const polyMesh& changed, const dictionary& dict)
{
    if (&changed == &lookupMesh(changed.time(), dict))
    {
        FatalIOErrorInFunction(dict)
            << "A value for each face or cell needs a mesh that keeps its topology"
            << exit(FatalIOError);
    }
}
