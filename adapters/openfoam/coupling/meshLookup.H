// SPDX-License-Identifier: GPL-3.0-or-later
//
// Finds the parts of the mesh that a signal's or a control's dictionary names.

#ifndef drlcouple_meshLookup_H
#define drlcouple_meshLookup_H

#include "fvMesh.H"

namespace Foam::drlcouple
{

//- The mesh named by 'region', or the default one
const fvMesh& lookupMesh(const Time& runTime, const dictionary& dict);

//- The patch named by 'patch', which has faces on some rank. Collective.
const fvPatch& lookupPatch(const fvMesh& mesh, const dictionary& dict);

//- The cell zone named by 'zone', which has cells on some rank. Collective.
const cellZone& lookupCellZone(const fvMesh& mesh, const dictionary& dict);

//- For a dictionary that relies on the numbering of faces or cells: fatal if the mesh that has
//  changed its topology is the one it names
void checkTopology(const polyMesh& changed, const dictionary& dict);

}

#endif
