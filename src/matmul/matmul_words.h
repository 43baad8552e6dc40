#pragma once

#include "matmul/work_tile.h"

void multiply_by_words(orthic_context *worker, const claim *part, packed_block *held);
