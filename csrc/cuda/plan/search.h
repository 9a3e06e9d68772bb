// The search among methods: every family, multiply-add, tile and part that suits a problem is weighed.
#pragma once
#include "cuda/plan/candidate.h"

// The best candidates so far, in order.
typedef struct {
  const Hardware *hardware;
  const Problem *problem;
  int64_t workspace_limit;
  Candidate *candidates;
  int most, count;
  const char *name;      // NULL, or the only one wanted, however poor a choice.
  const Family *family;  // NULL, or the only one to search.
} Shortlist;

// Weighs a candidate, and lists it if it suits the problem and is among the best.
void shortlist_consider(Shortlist *list, Candidate *candidate);

// Where the candidate has a fitted tile, considers the family's common ones with the same bits.
void shortlist_search_common(Shortlist *list, const Candidate *fitted);

// Considers all that need no scheme.
void shortlist_search(Shortlist *list);
