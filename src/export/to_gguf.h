/* Exports a GGUF file, and a Modelfile beside it. */
#pragma once

#include "export/export_job.h"

orthic_status export_to_gguf(export_job *job, orthic_error *error);
