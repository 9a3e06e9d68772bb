// The end of a reduction on the host: from a band's Partials, whoever has made them, to its results.
#pragma once
#include "core/reduction.h"

// It uses up the tally, whose `room` is as a Folding's.
Status cpu_conclude(const Problem *band, const Tally *tally, int room);
