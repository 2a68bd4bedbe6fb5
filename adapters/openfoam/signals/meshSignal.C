// SPDX-License-Identifier: GPL-3.0-or-later

// The signals 'patch' and 'cellZone': a field on each face or cell there, ordered by position.
// The field C gives those positions.

#include "signalSource.H"
#include "addToRunTimeSelectionTable.H"
#include "globalOrder.H"
#include "meshLookup.H"
#include "surfaceFields.H"
#include "volFields.H"

namespace Foam::drlcouple
{

class meshSignal
:
    public signalSource
{
protected:

    const fvMesh& mesh_;

    meshSignal(const Time& runTime, const dictionary& dict, const word& partKeyword)
    :
        signalSource(runTime, dict, {"field", partKeyword, "region"}),
        mesh_(lookupMesh(runTime, dict))
    {}

    //- Gather the part that 'select' takes of a volume field, or of one of the further types
    template<class... FurtherTypes, class Select>
    array gather(const globalOrder& order, const Select& select) const
    {
        const auto action = [&](const auto& field) { return flatten(order.gather(select(field))); };

        if (dict_.get<word>("field") == "C")
        {
            return action(mesh_.C());
        }
        return withField
        <
            volScalarField, volVectorField, volSymmTensorField, volTensorField, FurtherTypes...
        >(mesh_, action);
    }

public:

    void updateMesh(const polyMesh& changed) const override
    {
        checkTopology(changed, dict_);
    }
};


class patchSignal
:
    public meshSignal
{
    const label patchi_;

    const globalOrder order_;

    array sample() override
    {
        return gather<surfaceScalarField, surfaceVectorField>
        (
            order_,
            [&](const auto& field) -> const auto& { return field.boundaryField()[patchi_]; }
        );
    }

public:

    TypeName("patch");

    patchSignal(const Time& runTime, const dictionary& dict)
    :
        meshSignal(runTime, dict, "patch"),
        patchi_(lookupPatch(mesh_, dict).index()),
        order_(mesh_.boundary()[patchi_].Cf())
    {}
};


class cellZoneSignal
:
    public meshSignal
{
    const labelList cells_;

    const globalOrder order_;

    array sample() override
    {
        return gather
        (
            order_,
            [&](const auto& field)
            {
                return std::decay_t<decltype(field.primitiveField())>(field, cells_);
            }
        );
    }

public:

    TypeName("cellZone");

    cellZoneSignal(const Time& runTime, const dictionary& dict)
    :
        meshSignal(runTime, dict, "zone"),
        cells_(lookupCellZone(mesh_, dict)),
        order_(pointField(mesh_.cellCentres(), cells_))
    {}
};


defineTypeNameAndDebug(patchSignal, 0);
addToRunTimeSelectionTable(signalSource, patchSignal, dictionary);

defineTypeNameAndDebug(cellZoneSignal, 0);
addToRunTimeSelectionTable(signalSource, cellZoneSignal, dictionary);

}
