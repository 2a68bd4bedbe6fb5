// SPDX-License-Identifier: GPL-3.0-or-later
//
// The base of the kinds of signal. A kind says how to take a sample; this averages and sends them.

#ifndef drlcouple_signalSource_H
#define drlcouple_signalSource_H

#include "Time.H"
#include "polyMesh.H"
#include "runTimeSelectionTables.H"
#include "serverLink.H"

namespace Foam::drlcouple
{

class signalSource
{
protected:

    //- Values in C order. Only the master's count.
    struct array
    {
        labelList shape;
        scalarField values;
    };

    const Time& time_;

    const dictionary dict_;

    //- Shape (n) for scalars, (n, components) for the rest
    template<class Type>
    static array flatten(const Field<Type>& field)
    {
        constexpr label width = pTraits<Type>::nComponents;
        array flat{{field.size()}, scalarField(width*field.size())};
        if (width > 1)
        {
            flat.shape.push_back(width);
        }
        std::copy_n(field.cdata_bytes(), field.size_bytes(), flat.values.data_bytes());
        return flat;
    }

    //- Call an action with the field that the entry 'field' names, as one of the given types
    template<class... FieldTypes, class Action>
    array withField(const objectRegistry& mesh, const Action& action) const
    {
        const word name = dict_.get<word>("field");
        array result;
        const auto attempt = [&](const auto* field)
        {
            return field && (result = action(*field), true);
        };

        if (!(attempt(mesh.findObject<FieldTypes>(name)) || ...))
        {
            wordList valid;
            (valid.push_back(mesh.sortedNames<FieldTypes>()), ...);
            FatalIOErrorInFunction(dict_)
                << "No 'field' " << name << " that this signal can sample. Fields: "
                << flatOutput(valid) << exit(FatalIOError);
        }
        return result;
    }

    //- The signal at this instant. Collective.
    virtual array sample() = 0;

private:

    const bool average_;

    //- The sums of sample*deltaT and of deltaT over this control step
    array sum_;
    scalar elapsed_ = 0;

public:

    TypeName("signal");

    declareRunTimeSelectionTable
    (
        autoPtr,
        signalSource,
        dictionary,
        (const Time& runTime, const dictionary& dict),
        (runTime, dict)
    );

    //- The keywords are those that the kind adds to 'type' and 'average'
    signalSource(const Time& runTime, const dictionary& dict, wordList keywords);

    //- Select the kind by 'type', and take a sample to check the dictionary
    static autoPtr<signalSource> New(const Time& runTime, const dictionary& dict);

    virtual ~signalSource() = default;

    virtual void beforeTimeStep() {}

    //- A mesh has changed its topology
    virtual void updateMesh(const polyMesh& changed) const {}

    //- Add the time step just taken to the average
    void accumulate();

    //- An episode's first exchange has nothing to average, and sends the instant
    void send(serverLink& link);
};

}

#endif
