// The planner's search within a scheme: the size of its panels, and the methods that it builds on.
#pragma once
#include "cuda/plan/schemes/scheme.h"
#include "cuda/plan/search.h"

enum { MOST_PROPOSALS = 3 };

// Has the list consider the scheme, if that suits its problem, with a few methods of different tiles.
void scheme_propose(Shortlist *list, const Scheme *scheme);
