// SPDX-License-Identifier: GPL-3.0-or-later

// The signal 'probes': a field's values at points that are fixed in space.

#include "signalSource.H"
#include "addToRunTimeSelectionTable.H"
#include "cellPointStencil.H"
#include "globalOrder.H"
#include "interpolation.H"
#include "meshLookup.H"
#include "volFields.H"

namespace Foam::drlcouple
{

class probesSignal
:
    public signalSource
{
    const fvMesh& mesh_;

    const pointField points_;

    const word scheme_;

    //- This rank's probes
    DynamicList<point> localPoints_;
    DynamicList<label> cells_;

    std::optional<globalOrder> order_;

    //- The fast way, where it serves every probe
    std::optional<cellPointStencil> stencil_;

    void locate()
    {
        // Collective, and findCell would ask for it only on some ranks
        mesh_.tetBasePtIs();

        // A point on a face belongs to either cell, depending on the decomposition. A shift in a
        // direction that no mesh follows settles that, and the opposite one finds points on a wall.
        const vector shift = 1e-8*mesh_.bounds().mag()*vector(0.5403, 0.7081, 0.4546);
        const label nobody = UPstream::nProcs();

        labelList cells(points_.size(), -1);
        labelList owners(points_.size(), nobody);
        for (const scalar side : {1, -1})
        {
            forAll(points_, i)
            {
                if (owners[i] == nobody && mesh_.nCells())
                {
                    cells[i] = mesh_.findCell(points_[i] + side*shift);
                    owners[i] = cells[i] < 0 ? nobody : UPstream::myProcNo();
                }
            }
            Pstream::listCombineReduce(owners, minEqOp<label>());
        }

        DynamicList<label> places;
        localPoints_.clear();
        cells_.clear();
        forAll(points_, i)
        {
            if (owners[i] == nobody)
            {
                FatalIOErrorInFunction(dict_)
                    << "Probe " << i << " of 'points', " << points_[i] << ", is outside the mesh,"
                    << " whose bounds are " << mesh_.bounds() << exit(FatalIOError);
            }
            if (owners[i] == UPstream::myProcNo())
            {
                places.push_back(i);
                localPoints_.push_back(points_[i]);
                cells_.push_back(cells[i]);
            }
        }
        order_.emplace(places);

        // All ranks or none, since the stock interpolation is collective
        stencil_.emplace(mesh_, localPoints_, cells_);
        if (scheme_ != "cellPoint" || !returnReduceAnd(stencil_->interior()))
        {
            stencil_.reset();
        }
    }

    template<class Type>
    array interpolate(const GeometricField<Type, fvPatchField, volMesh>& field) const
    {
        if (stencil_)
        {
            return flatten(order_->gather(stencil_->interpolate(field.primitiveField())));
        }

        const auto interpolator = interpolation<Type>::New(scheme_, field);
        Field<Type> values(cells_.size());
        forAll(values, i)
        {
            values[i] = interpolator->interpolate(localPoints_[i], cells_[i]);
        }
        return flatten(order_->gather(values));
    }

    array sample() override
    {
        if (!order_ || mesh_.dynamic() || mesh_.changing())
        {
            locate();
        }
        return withField<volScalarField, volVectorField, volSymmTensorField, volTensorField>
        (
            mesh_,
            [&](const auto& field) { return interpolate(field); }
        );
    }

public:

    TypeName("probes");

    probesSignal(const Time& runTime, const dictionary& dict)
    :
        signalSource(runTime, dict, {"field", "points", "interpolation", "region"}),
        mesh_(lookupMesh(runTime, dict)),
        points_(dict.get<List<point>>("points")),
        scheme_(dict.getOrDefault<word>("interpolation", "cellPoint"))
    {
        if (points_.empty())
        {
            FatalIOErrorInFunction(dict) << "'points' is empty" << exit(FatalIOError);
        }
        if (!interpolation<scalar>::dictionaryConstructorTable(scheme_))
        {
            FatalIOErrorInFunction(dict)
                << "Unknown 'interpolation' " << scheme_ << ". Schemes: "
                << flatOutput(interpolation<scalar>::dictionaryConstructorTablePtr_->sortedToc())
                << exit(FatalIOError);
        }
    }
};

defineTypeNameAndDebug(probesSignal, 0);
addToRunTimeSelectionTable(signalSource, probesSignal, dictionary);

}
