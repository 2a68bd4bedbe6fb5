// SPDX-License-Identifier: GPL-3.0-or-later

// The signal 'result': a result that another function object publishes, such as Cd of forceCoeffs.

#include "signalSource.H"
#include "SHA1.H"
#include "addToRunTimeSelectionTable.H"

#include <limits>

namespace Foam::drlcouple
{

class resultSignal
:
    public signalSource
{
    //- A result stays published until it is replaced. This line number marks one as old.
    static constexpr label staleMark = -2;

    static constexpr const char* advice =
        "It must execute at every time step, and some function objects publish only as they write:"
        " give it 'writeControl timeStep; writeInterval 1; writeToFile false;'.";

    const word object_;

    const word result_;

    //- The result as published. Fatal if there is none.
    ITstream& published() const
    {
        // The public accessors return copies, which cannot be marked
        static const word resultsKey(SHA1("results").str());
        const dictionary& properties = time_.functionObjects().propsDict();
        const dictionary* results = properties.findDict(resultsKey, keyType::LITERAL);
        const dictionary* byType = results ? results->findDict(object_, keyType::LITERAL) : nullptr;

        for (const entry& group : byType ? *byType : dictionary::null)
        {
            if (const entry* result = group.dict().findEntry(result_, keyType::LITERAL))
            {
                return result->stream();
            }
        }

        wordList names;
        for (const entry& group : byType ? *byType : dictionary::null)
        {
            names.push_back(group.dict().sortedToc());
        }
        FatalIOErrorInFunction(dict_)
            << "No 'result' " << result_ << " of " << object_ << ". Its results: "
            << flatOutput(names) << ". " << advice << exit(FatalIOError);
        return ITstream::empty_stream();
    }

    array sample() override
    {
        const ITstream& tokens = published();
        if (tokens.front().lineNumber() == staleMark)
        {
            FatalIOErrorInFunction(dict_)
                << "'result' " << result_ << " of " << object_ << " is out of date at time "
                << time_.timeName() << ". " << advice << exit(FatalIOError);
        }

        array result;
        for (const token& t : tokens)
        {
            // After a blow-up, "nan" and "inf" are words
            if (t.isNumber() || t.isWord())
            {
                result.values.push_back
                (
                    t.isNumber() ? t.number() : std::numeric_limits<scalar>::quiet_NaN()
                );
            }
        }
        if (result.values.size() > 1)
        {
            result.shape = {result.values.size()};
        }
        return result;
    }

public:

    TypeName("result");

    resultSignal(const Time& runTime, const dictionary& dict)
    :
        signalSource(runTime, dict, {"functionObject", "result"}),
        object_(dict.get<word>("functionObject")),
        result_(dict.get<word>("result"))
    {
        const functionObjectList& running = time_.functionObjects();
        if (running.findObjectID(object_) < 0)
        {
            wordList names;
            forAll(running, i)
            {
                names.push_back(running[i].name());
            }
            FatalIOErrorInFunction(dict)
                << "No 'functionObject' " << object_ << " is running. Function objects: "
                << flatOutput(names) << exit(FatalIOError);
        }
    }

    void beforeTimeStep() override
    {
        published()[0].lineNumber(staleMark);
    }
};

defineTypeNameAndDebug(resultSignal, 0);
addToRunTimeSelectionTable(signalSource, resultSignal, dictionary);

}
