/* Exports a Hugging Face folder. */
#pragma once

#include "export/export_job.h"

orthic_status export_to_folder(export_job *job, orthic_error *error);
