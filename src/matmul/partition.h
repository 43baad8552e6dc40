/* How a list of products is divided among threads.
 *
 * Each thread has a lane: its share of every problem. C is cut into a grid of row parts by column
 * parts, one rectangle for each lane. Adjacent lanes have the same columns, so a team needs the
 * same blocks of B at the same time. With one column part, a lane has the rows that it also had in
 * the operation before. A rectangle is cut into strips of columns, and a strip into units of rows.
 *
 * A thread takes work tiles of shrinking size from its lane and then from the others. So few blocks
 * are packed twice, and all threads end together even if one is slow. */
#pragma once

#include "matmul/problem.h"

enum { THREADED_MIN_WORK = 1 << 18 };

/* Fills in each problem's blocking and partition. */
work_list partition_all(orthic_context *context, matmul_problem *problems, int64_t count);

/* Takes the next work tile of a lane; false if it has none left. */
bool take_work_tile(const work_list *list, int lane, work_tile *tile);
