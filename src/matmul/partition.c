#include "matmul/partition.h"

#include <math.h>
#include <stdatomic.h>

#include "matmul/shared_blocks.h"

enum {
    UNIT_ROWS = 4 * TILE_ROWS,
    /* A multiple of every vector's length too, so tiles on the diagonal stay inside their own. */
    SYMMETRIC_UNIT_ROWS = 48,
    SYMMETRIC_TILES_PER_LANE = 3,
    REPACKING_MIN_ROWS = 288, /* the smallest work tile that pays for packing B anew */
    UNIT_BITS = 40,           /* of a lane's cursor; the bits above count the problems */
};

/* What handling one element costs, in multiply-adds. These only rank the grids. */
enum {
    PACK_B_COST = 32,
    PACK_INT16_B_COST = 96, /* it takes two passes, beside faster multiply-adds */
    SHARED_B_COST = 8,      /* reading what another core has packed */
    STREAM_A_COST = 8,
    PACK_A_COST = 24,
    /* Of a row of C in each block of the sum, if its neighbour is another thread's: their
     * prefetchers take each other's cache lines. */
    SHARED_ROW_COST = 6000,
};
#define MOVED_ROWS_COST 1.02 /* a factor, for rows that another thread had before */

static double work_of(const matmul_problem *p) {
    return (double)max_i64(p->m, TILE_ROWS) * (double)p->n * (double)p->k /
           (p->symmetric ? 2 : (double)max_i64(p->sum_parts, 1));
}

static bool packs_b(const matmul_problem *p) {
    return !p->b.layout.kernel && p->m > ROWS_WORTH_PACKING;
}

static double pack_b_cost(const matmul_problem *p) {
    return p->blocks.kernel->format == FORMAT_INT16 ? PACK_INT16_B_COST : PACK_B_COST;
}

/* Sharing pays where it saves more packing than a sixteenth of the thread's multiply-adds. */
static bool is_worth_sharing(const matmul_problem *p, int64_t lane_rows, int64_t sharers) {
    const double saved = pack_b_cost(p) - pack_b_cost(p) / (double)sharers - SHARED_B_COST;
    return packs_b(p) && 16 * saved > (double)lane_rows;
}

/* The time of the slowest lane, for each step of the sum. */
static double grid_cost(const matmul_problem *p, int team, partition *grid) {
    const microkernel *kernel = p->blocks.kernel;
    const int64_t rows = min_i64(p->m, ceil_div(p->m, kernel->mr * grid->row_parts) * kernel->mr),
                  cols = min_i64(p->n, ceil_div(p->n, kernel->nr * grid->col_parts) * kernel->nr),
                  sharers = min_i64(team, grid->row_parts);
    grid->shares_b = is_worth_sharing(p, rows, sharers);
    const double of_b = p->b.layout.kernel ? SHARED_B_COST
                        : grid->shares_b   ? pack_b_cost(p) / (double)sharers + SHARED_B_COST
                                           : pack_b_cost(p),
                 of_a = (double)ceil_div(cols, p->blocks.width) *
                        (p->blocks.a == A_IN_PLACE ? STREAM_A_COST : PACK_A_COST),
                 of_c = grid->col_parts > 1 ? SHARED_ROW_COST / (double)p->blocks.depth : 0,
                 cost = (double)rows * ((double)cols + of_a + of_c) + (double)cols * of_b;
    return grid->col_parts > 1 && p->a.col == 1 ? MOVED_ROWS_COST * cost : cost;
}

static partition best_grid(const matmul_problem *p, int lanes, int team) {
    const microkernel *kernel = p->blocks.kernel;
    const int64_t tiles = ceil_div(p->m, kernel->mr), panels = ceil_div(p->n, kernel->nr);
    partition best = {.row_parts = 1, .col_parts = 1};
    double least = INFINITY;
    for (int parts = 1; parts <= min_i64(lanes, panels) && lanes > 1 && tiles > 0; parts++) {
        partition grid = {.row_parts = (int)min_i64(lanes / parts, tiles), .col_parts = parts};
        const double cost = grid_cost(p, team, &grid);
        if (cost < least)
            least = cost, best = grid;
    }
    return best;
}

/* The triangle's strips start at the diagonal. Lanes divide the list of all their units. */
static partition triangle_parts(matmul_problem *p, int lanes, int team) {
    const int64_t nr = p->blocks.kernel->nr, panels = ceil_div(max_i64(p->n, 1), nr);
    int64_t most = p->blocks.width / nr;
    if (lanes > 1)
        most = min_i64(most, max_i64(1, p->m * panels / 2 / SYMMETRIC_UNIT_ROWS /
                                            SYMMETRIC_TILES_PER_LANE / lanes));
    p->blocks.width = even_piece(panels, most) * nr;
    const int64_t strips = ceil_div(p->n, p->blocks.width),
                  sharers = min_i64(team, ceil_div(lanes, max_i64(strips, 1)));
    return (partition){.row_parts = lanes,
                       .col_parts = 1,
                       .shares_b = is_worth_sharing(p, p->m * (strips + 1) / 2 / lanes, sharers)};
}

/* Lanes divide only the columns, so that each part of B comes from memory once. */
static partition streamed_parts(const matmul_problem *p, int lanes) {
    const int64_t panels = ceil_div(max_i64(p->n, 1), p->blocks.kernel->nr);
    return (partition){.row_parts = 1, .col_parts = (int)min_i64(lanes, panels)};
}

static void divide(matmul_problem *p, int first_lane, int lanes, int team) {
    const double work_after = p->parts.work_after;
    const int64_t mr = p->blocks.kernel->mr;
    /* A sum of one block keeps its packed B from tile to tile, so its work tiles may be small. */
    const bool repacks = p->blocks.depth < p->k && !p->b.layout.kernel;
    partition *parts = &p->parts;
    *parts = p->symmetric   ? triangle_parts(p, lanes, team)
             : streams_b(p) ? streamed_parts(p, lanes)
                            : best_grid(p, lanes, team);
    parts->first_lane = first_lane, parts->work_after = work_after;
    parts->unit_rows = p->symmetric   ? SYMMETRIC_UNIT_ROWS
                       : streams_b(p) ? p->blocks.kernel->mc
                       : repacks      ? mr
                                      : round_up(UNIT_ROWS, mr);
    parts->least_units =
        repacks ? REPACKING_MIN_ROWS / parts->unit_rows / (p->symmetric ? 3 : 1) : 1;
}

/* A problem with a quarter of the list's work has all lanes. The smaller ones divide the lanes
 * among them, which leaves each lane larger rectangles. */
static bool is_small(const matmul_problem *p, double total) { return 4 * work_of(p) < total; }

work_list partition_all(orthic_context *context, matmul_problem *problems, int64_t count) {
    double total = 0, small_total = 0, small_done = 0;
    for (matmul_problem *p = problems + count; p-- > problems; total += work_of(p))
        p->parts.work_after = total;
    for (const matmul_problem *p = problems; p < problems + count; p++)
        small_total += is_small(p, total) ? work_of(p) : 0;
    if (total < THREADED_MIN_WORK)
        context = context->workers;
    const int threads = context->threads, team = packing_team_of(context, 0).count;
    bool shares = false;
    for (matmul_problem *p = problems; p < problems + count; p++) {
        int first = 0, end = threads;
        if (is_small(p, total) && small_total > 0) {
            first = (int)min_i64(threads - 1, lround(small_done / small_total * threads));
            small_done += work_of(p);
            end = (int)max_i64(first + 1, lround(small_done / small_total * threads));
        }
        p->blocks = blocking_of(context, p);
        divide(p, first, end - first, team);
        shares |= p->parts.shares_b;
    }
    if (shares)
        shared_blocks_reset(context);
    for (int lane = 0; lane < threads; lane++)
        atomic_store_explicit(&context->workers[lane].next_unit, 0, memory_order_relaxed);
    return (work_list){.context = context, .problems = problems, .count = count};
}

/* A lane's work from some unit on: the rest of that unit's strip, and the count of all its units.
 */
typedef struct {
    work_tile strip;
    int64_t units;
} lane_rest;

static lane_rest rest_of_rectangle(const matmul_problem *p, int64_t lane, int64_t unit) {
    const partition *parts = &p->parts;
    const int64_t mr = p->blocks.kernel->mr, nr = p->blocks.kernel->nr, tiles = ceil_div(p->m, mr),
                  all_panels = ceil_div(p->n, nr), down = lane % parts->row_parts,
                  across = lane / parts->row_parts, row = tiles * down / parts->row_parts * mr,
                  end = min_i64(p->m, tiles * (down + 1) / parts->row_parts * mr),
                  panel = all_panels * across / parts->col_parts,
                  panels = all_panels * (across + 1) / parts->col_parts - panel,
                  strips = ceil_div(panels * nr, p->blocks.width),
                  strip_units = ceil_div(end - row, parts->unit_rows);
    if (unit >= strips * strip_units)
        return (lane_rest){0};
    const int64_t strip = unit / strip_units, first = row + unit % strip_units * parts->unit_rows,
                  col = (panel + panels * strip / strips) * nr,
                  cols = min_i64(p->n, (panel + panels * (strip + 1) / strips) * nr) - col;
    return (lane_rest){.strip = {.row = first, .rows = end - first, .col = col, .strip_cols = cols},
                       .units = strips * strip_units - unit};
}

static lane_rest rest_of_triangle(const matmul_problem *p, int64_t lane, int64_t unit) {
    const int64_t width = p->blocks.width, unit_rows = p->parts.unit_rows;
    int64_t all = 0, col = 0;
    for (int64_t start = 0; start < p->n; start += width)
        all += ceil_div(p->m - start, unit_rows);
    unit += all * lane / p->parts.row_parts;
    const int64_t units = all * (lane + 1) / p->parts.row_parts - unit;
    if (units <= 0)
        return (lane_rest){0};
    for (; unit >= ceil_div(p->m - col, unit_rows); col += width)
        unit -= ceil_div(p->m - col, unit_rows);
    const int64_t row = col + unit * unit_rows;
    return (lane_rest){.strip = {.row = row,
                                 .rows = min_i64(p->m - row, units * unit_rows),
                                 .col = col,
                                 .strip_cols = min_i64(width, p->n - col)},
                       .units = units};
}

static lane_rest rest_of_lane(const matmul_problem *p, int lane, int64_t unit) {
    lane -= p->parts.first_lane;
    if (lane < 0 || lane >= p->parts.row_parts * p->parts.col_parts)
        return (lane_rest){0};
    return (p->symmetric ? rest_of_triangle : rest_of_rectangle)(p, lane, unit);
}

/* How many units to take: half of all the work left in the lane, within one strip. */
static int64_t units_to_take(const matmul_problem *p, int threads, const lane_rest *rest) {
    const int64_t unit_rows = p->parts.unit_rows, most = ceil_div(rest->strip.rows, unit_rows);
    const double unit_work = (double)min_i64(p->m, unit_rows) * (double)rest->strip.strip_cols *
                             (double)max_i64(p->blocks.end - p->blocks.first, 1),
                 left = (double)rest->units + p->parts.work_after / unit_work / threads;
    const int64_t share = max_i64(p->parts.least_units, (int64_t)(left / 2));
    return threads == 1 || 2 * most <= 3 * share ? most : share;
}

bool take_work_tile(const work_list *list, int lane, work_tile *tile) {
    _Atomic int64_t *cursor = &list->context->workers[lane].next_unit;
    for (int64_t seen = atomic_load(cursor);;) {
        int64_t index = seen >> UNIT_BITS, unit = seen - (index << UNIT_BITS);
        lane_rest rest = {0};
        for (; index < list->count; index++, unit = 0)
            if ((rest = rest_of_lane(&list->problems[index], lane, unit)).units > 0)
                break;
        if (index == list->count) {
            if (seen != index << UNIT_BITS) /* spares the other threads this search */
                atomic_store(cursor, index << UNIT_BITS);
            return false;
        }
        const matmul_problem *p = &list->problems[index];
        const int64_t units = units_to_take(p, list->context->threads, &rest);
        if (!atomic_compare_exchange_strong(cursor, &seen, (index << UNIT_BITS) + unit + units))
            continue;
        *tile = rest.strip;
        tile->problem = p, tile->rows = min_i64(tile->rows, units * p->parts.unit_rows);
        tile->cols = p->symmetric ? min_i64(tile->strip_cols, tile->row + tile->rows - tile->col)
                                  : tile->strip_cols;
        return true;
    }
}
