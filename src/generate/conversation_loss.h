/* A stored model's loss on the assistant's turns of conversations. */
#pragma once

#include "data/conversations/conversation_set.h"
#include "generate/loaded_model.h"

/* What the options leave open is as in the model's training, as far as the data allows. The request
 * points into the model and the arguments. */
orthic_status conversation_request_for(orthic_model *model, const char *data,
                                       const orthic_eval_options *options, stream_options stream,
                                       conversation_request *request, bool *has_conversations,
                                       orthic_error *error);

orthic_status conversations_evaluate(orthic_model *model, const conversation_request *request,
                                     int64_t max_tokens, double *loss, orthic_error *error);
