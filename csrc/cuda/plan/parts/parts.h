// The sources, schedules and sinks. Where estimates tie, the earlier in a list is taken.
#pragma once
#include "cuda/plan/multiply.h"

extern const Source dense_source, split_source, coded_source, levels_source, scaled_source;
extern const Schedule grid_schedule, triangle_schedule, ragged_schedule, segments_schedule, tails_schedule;
extern const Sink store_sink, turned_sink;

static const Source *const sources[] = {&dense_source, &split_source, &coded_source, &levels_source,
                                        &scaled_source};
static const Schedule *const schedules[] = {&grid_schedule, &triangle_schedule, &ragged_schedule,
                                            &segments_schedule, &tails_schedule};

UnitGrid grid_of_tiles(const Problem *problem, int unit_rows, int unit_columns);

// Whether it is a @ a.conj().T, to be made as a triangle.
bool triangle_conjugates(const Problem *problem);

// Whether the turned sink can take its results.
bool turned_offers(const Problem *problem);

// The first step of a problem of groups. It fills in the plan's cuts, with strips for the multiply if there
// is one, and clears the results that lie past the groups.
void groups_add_starts_step(Plan *plan, const Problem *problem, const Multiply *multiply);

// The sink that reduces, around any source. It folds a piece of a band into the plan's tally, and `out` is
// room for the few sums that must be stored.
bool condense_add_steps(Plan *plan, const Problem *problem, const Method *method, const Method *fallback);

// Split-K, around any source, schedule and sink: each part of the depth stores its plain sums in the
// workspace, and a finish step adds them, in order, and runs the epilogue.
bool partial_add_steps(Plan *plan, const Multiply *multiply, const Method *method, const Method *fallback);
