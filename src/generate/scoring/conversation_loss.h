/* A stored model's loss on the assistant's turns of conversations. */
#pragma once

#include "data/conversations/conversation_set.h"
#include "generate/loaded_model.h"
#include "generate/scoring/evaluation.h"

/* What the options leave open is as in the model's training, as far as the data allows. The request
 * points into the model and the arguments. */
orthic_status conversation_request_for(orthic_model *model, const char *data,
                                       const orthic_eval_options *options, stream_options stream,
                                       conversation_request *request, bool *has_conversations,
                                       orthic_error *error);

/* `job` has all but its data and its transformer. Fills in the loss and the tokens. */
orthic_status conversations_evaluate(orthic_model *model, const conversation_request *request,
                                     evaluation job, orthic_scores *scores, orthic_error *error);
