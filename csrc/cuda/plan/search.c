#include "cuda/plan/search.h"

#include <stdlib.h>

#include "cuda/plan/arithmetic.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/parts/parts.h"

enum {
  MOST_PARTS = 2048,
  LONG_PART = 4096,  // Beside so much of the depth, adding one more part takes no time.
  MOST_VARIANTS = 4,
  MOST_FITTINGS = 32,
};

static bool is_wanted(const Shortlist *list, const Candidate *candidate) {
  char name[GPU_NAME_BYTES];
  if (list->name) candidate_name(name, list->problem, candidate);
  return !list->name || strcmp(name, list->name) == 0;
}

void shortlist_consider(Shortlist *list, Candidate *candidate) {
  if (!is_wanted(list, candidate) || !candidate_weigh(candidate, list->hardware, list->problem) ||
      candidate->workspace_bytes > list->workspace_limit)
    return;
  int place = list->count;
  if (list->count < list->most) list->count++;
  for (; place > 0 && list->candidates[place - 1].seconds > candidate->seconds; place--)
    if (place < list->most) list->candidates[place] = list->candidates[place - 1];
  if (place < list->most) list->candidates[place] = *candidate;
}

// Tries the whole depth, and the cuts of it that fill a half, one, two or three waves of blocks.
static void consider_parts(Shortlist *list, Candidate *candidate, const Problem *problem) {
  Method *method = &candidate->method;
  method->part_depth = problem->k;
  const Multiply whole = multiply_of(method, problem);
  const int granule = method->source->tiles
                          ? MAXIMUM(PART_GRANULE, method->tile->depth_bytes / TYPE_BYTES(whole.b_type))
                          : PART_GRANULE;
  if (method->schedule->head_depth) {
    method->part_depth = method->schedule->head_depth(list->hardware, &whole, granule);
    if (method->part_depth) shortlist_consider(list, candidate);
    return;
  }
  const int64_t units = multiply_units(&whole),
                capacity = method->family->capacity(list->hardware, method->tile);
  const int64_t deepest = arithmetic_deepest_part(method->arithmetic, problem);
  const int64_t wishes[] = {list->name ? candidate_parts_in_name(list->name) : 1, capacity / 2 / units,
                            capacity / units, 2 * capacity / units, 3 * capacity / units};
  int64_t tried = 0;
  for (int i = 0; i < COUNT_OF(wishes); i++) {
    if (i >= 3 && wishes[i] > MAXIMUM(8, problem->k / LONG_PART)) break;
    if (method->fitted && i != 0 && i != 2) continue;  // Its width fills one.
    const int64_t wish = MAXIMUM(MINIMUM(wishes[i], MOST_PARTS), 1);
    method->part_depth = MINIMUM(ROUND_UP(DIVIDE_UP(problem->k, wish), granule), deepest);
    const int64_t parts = DIVIDE_UP(problem->k, method->part_depth);
    if (parts != tried && (parts == 1 || method->sink != &turned_sink)) shortlist_consider(list, candidate);
    tried = parts;
  }
}

static bool is_worth_copying(const Problem *problem, const Method *method) {
  return method->family->has_copiers && !method->fitted &&
         view_rows_are_crowded(method->copies == COPIES_A ? &problem->a : &problem->b);
}

// Fitted tiles are many, and packing seldom saves one that is behind without it.
static bool is_worth_packing(const Shortlist *list, const Shortlist *variants) {
  return list->name || list->count == 0 ||
         (variants->count > 0 && variants->candidates[0].seconds < 1.1 * list->candidates[0].seconds);
}

// A tile's variants, with their parts and packs, would crowd the list: only the best few stay.
static void consider_variants(Shortlist *list, Candidate *candidate, const Problem *tiled) {
  Candidate best[MOST_VARIANTS];
  Shortlist variants = *list;
  variants.candidates = best, variants.count = 0, variants.most = MINIMUM(list->most, COUNT_OF(best));
  Method *method = &candidate->method;
  for (method->repacks = 0; method->repacks < 4; method->repacks++) {
    for (method->copies = COPIES_NEITHER; method->copies <= COPIES_B; method->copies++)
      if (!method->copies || is_worth_copying(list->problem, method))
        consider_parts(&variants, candidate, tiled);
    if (method->fitted && !is_worth_packing(list, &variants)) break;
  }
  for (int i = 0; i < variants.count; i++) shortlist_consider(list, &best[i]);
}

// Clusters cannot ask for their units, and so suit only groups that are long enough to make even ones.
static bool tile_is_wasteful(const Tile *tile, const Problem *problem) {
  enum { LONG_GROUP = 1024 };
  if (CUTS_LINES(problem->cut.axis) && tile->cluster > 1 &&
      problem->extents[cut_axis(problem->cut.axis)] < LONG_GROUP * problem->batch.sizes[0])
    return true;
  return (tile->rows > 64 && problem->m <= tile->rows / 2) ||
         (tile->columns > 64 && problem->n <= tile->columns / 4);
}

// Most names need not be spelt out to see that they are not the one wanted.
static bool may_be_named(const Tile *tile, const char *name) {
  const char *cross = strchr(name, 'x');
  const char *rows = cross;
  while (rows && rows > name && rows[-1] != '_') rows--;
  return cross && strtol(cross + 1, NULL, 10) == tile->columns && strtol(rows, NULL, 10) == tile->rows;
}

// The fitted tiles that are worth weighing, best first.
typedef struct {
  struct Fitting {
    const Tile *tile;
    bool turned;
    double cycles;
  } items[MOST_FITTINGS + 1];
  int count;
} Fittings;

static void add_fittings(Fittings *fittings, const Shortlist *list, const Method *method, const Tile *tiles,
                         int count, const Problem *tiled) {
  for (const Tile *tile = tiles; tile < tiles + count; tile++) {
    if (!(tile->arithmetics >> method->arithmetic & 1)) continue;
    const double cycles = list->name ? may_be_named(tile, list->name)
                                     : method->family->fitted->rough_cycles(list->hardware, tiled, tile);
    if (cycles == 0) continue;
    int place = fittings->count;
    for (; place > 0 && fittings->items[place - 1].cycles > cycles; place--)
      fittings->items[place] = fittings->items[place - 1];
    fittings->items[place] = (struct Fitting){tile, tiled != list->problem, cycles};
    fittings->count = MINIMUM(fittings->count + 1, MOST_FITTINGS);
  }
}

static void consider_fitted_tiles(Shortlist *list, Candidate candidate) {
  Method *method = &candidate.method;
  const Family *family = method->family;
  if (!family->fitted || method->source != &dense_source || method->arithmetic != ARITHMETIC_HALF ||
      list->problem->epilogue.reduction || list->problem->cut.axis)
    return;
  Problem turned = *list->problem;
  problem_transpose(&turned);
  Fittings fittings = {0};
  add_fittings(&fittings, list, method, family->fitted->tiles, family->fitted->count, list->problem);
  if (turned_offers(list->problem)) {
    add_fittings(&fittings, list, method, family->tiles, family->tile_count, &turned);
    add_fittings(&fittings, list, method, family->fitted->tiles, family->fitted->count, &turned);
  }
  method->schedule = &grid_schedule, method->fitted = true;
  for (const struct Fitting *item = fittings.items; item < fittings.items + fittings.count; item++) {
    method->tile = item->tile, method->sink = item->turned ? &turned_sink : &store_sink;
    consider_variants(list, &candidate, item->turned ? &turned : list->problem);
  }
}

// Beside the common tiles, groups of rows take their widest abreast, which leaves fewer rows unused.
static void consider_grouped_tiles(Shortlist *list, Candidate *candidate) {
  Method *method = &candidate->method;
  const FittedTiles *fitted = method->family->fitted;
  if (!fitted || method->source != &dense_source || list->problem->cut.axis != CUT_ROWS) return;
  const Tile *widest = method->family->tiles;
  method->schedule = &ragged_schedule, method->sink = ragged_schedule.sink;
  for (int i = 0; i < fitted->count; i++) {
    const Tile *tile = method->tile = &fitted->tiles[i];
    if (tile->abreast && tile->cluster == 2 && tile->rows == widest->rows &&
        tile->columns == widest->columns && tile->arithmetics >> method->arithmetic & 1 &&
        (list->name || !tile_is_wasteful(tile, list->problem)))
      consider_variants(list, candidate, list->problem);
  }
}

// `tiled` is the problem, turned as the source tiles it.
static void consider_tiles(Shortlist *list, Candidate *candidate, const Problem *tiled) {
  Method *method = &candidate->method;
  const Tile *tiles = method->family->tiles;
  const int count =
      method->source->tiles ? method->source->tiles(&tiles, method->family) : method->family->tile_count;
  for (int i = 0; i < count; i++) {
    method->tile = &tiles[i];
    if (!(method->tile->arithmetics >> method->arithmetic & 1) ||
        (list->name ? !may_be_named(method->tile, list->name) : tile_is_wasteful(method->tile, tiled)))
      continue;
    for (int j = 0; j < (method->family->has_main_loop ? COUNT_OF(schedules) : 1); j++) {
      method->schedule = schedules[j], method->sink = schedules[j]->sink;
      if (method->schedule->offers(list->problem, method)) consider_variants(list, candidate, tiled);
    }
  }
  consider_fitted_tiles(list, *candidate);
  consider_grouped_tiles(list, candidate);
}

static void consider_source(Shortlist *list, const Source *source) {
  static const Family *const families[] = {&hopper_family, &portable_family, &shallow_family, &direct_family,
                                           &outer_family,  &tall_family,     &slim_family};
  Candidate candidate = {.method.source = source};
  Method *method = &candidate.method;
  if (problem_is_coded(list->problem) && !source->reads_codes) return;
  if (source->serves && !source->serves(&candidate.fallback, list->hardware, list->problem)) return;
  const Problem tiled = source_tiled(source, list->problem);
  for (int i = 0; i < COUNT_OF(families); i++) {
    method->family = families[i];
    if (list->family && list->family != method->family) continue;
    if (!method->family->offers(list->hardware, list->problem)) continue;
    for (method->arithmetic = 0; method->arithmetic < ARITHMETIC_COUNT; method->arithmetic++)
      if (source->arithmetics >> method->arithmetic & 1 &&
          arithmetic_serves(method->arithmetic, list->hardware, list->problem))
        consider_tiles(list, &candidate, &tiled);
  }
}

void shortlist_search(Shortlist *list) {
  if (list->problem->k == 0) shortlist_consider(list, &(Candidate){0});
  for (int i = 0; list->problem->k > 0 && i < COUNT_OF(sources); i++) consider_source(list, sources[i]);
}

void shortlist_search_common(Shortlist *list, const Candidate *fitted) {
  Candidate candidate = *fitted;
  Method *method = &candidate.method;
  const Family *family = method->family;
  if (!method->fitted) return;
  method->fitted = false, method->sink = method->schedule->sink;
  for (method->tile = family->tiles; method->tile < family->tiles + family->tile_count; method->tile++)
    for (method->repacks = 0; method->repacks < 4; method->repacks++)
      for (method->copies = COPIES_NEITHER; method->copies <= COPIES_B; method->copies++)
        if (method->tile->arithmetics >> method->arithmetic & 1) shortlist_consider(list, &candidate);
}
