// SPDX-License-Identifier: GPL-3.0-or-later

#include "checkKeywords.H"
#include "FlatOutput.H"

void Foam::drlcouple::checkKeywords(const dictionary& dict, const wordList& valid)
{
    for (const entry& e : dict)
    {
        if (!valid.contains(e.keyword()))
        {
            FatalIOErrorInFunction(dict)
                << "Unknown entry '" << word(e.keyword()) << "'. Valid entries: "
                << flatOutput(valid) << exit(FatalIOError);
        }
    }
}
