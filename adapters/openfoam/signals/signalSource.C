// SPDX-License-Identifier: GPL-3.0-or-later

#include "signalSource.H"
#include "checkKeywords.H"

namespace Foam::drlcouple
{
    defineTypeNameAndDebug(signalSource, 0);
    defineRunTimeSelectionTable(signalSource, dictionary);
}


Foam::drlcouple::signalSource::signalSource
(
    const Time& runTime,
    const dictionary& dict,
    wordList keywords
)
:
    time_(runTime),
    dict_(dict),
    average_(dict.getOrDefault("average", false))
{
    keywords.push_back(wordList{"type", "average"});
    checkKeywords(dict, keywords);
}


Foam::autoPtr<Foam::drlcouple::signalSource> Foam::drlcouple::signalSource::New
(
    const Time& runTime,
    const dictionary& dict
)
{
    const word kind = dict.get<word>("type");
    auto* construct = dictionaryConstructorTable(kind);
    if (!construct)
    {
        FatalIOErrorInFunction(dict)
            << "Unknown 'type' " << kind << ". Types: "
            << flatOutput(dictionaryConstructorTablePtr_->sortedToc()) << exit(FatalIOError);
    }

    autoPtr<signalSource> source = construct(runTime, dict);
    source->sample();
    return source;
}


void Foam::drlcouple::signalSource::accumulate()
{
    if (!average_)
    {
        return;
    }

    array now = sample();
    now.values *= time_.deltaTValue();
    if (elapsed_ > 0)
    {
        now.values += sum_.values;
    }
    sum_ = std::move(now);
    elapsed_ += time_.deltaTValue();
}


void Foam::drlcouple::signalSource::send(serverLink& link)
{
    if (elapsed_ > 0)
    {
        link.signal(dict_.dictName(), sum_.shape, sum_.values/elapsed_);
        elapsed_ = 0;
    }
    else
    {
        const array now = sample();
        link.signal(dict_.dictName(), now.shape, now.values);
    }
}
