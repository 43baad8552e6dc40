#include "settings/yaml_map.h"

#include <yaml.h>

#include "base/sizes.h"

enum { MAX_DEPTH = 4, MAX_KEY = 256, MAX_NESTING = 32, MAX_ITEMS = 4000 };

typedef struct {
    yaml_document_t document;
    yaml_pair_function *visit;
    void *argument;
    int keys;    /* so far, with those that aliases repeat */
    size_t line; /* of the key at hand, from 0 */
} map_reader;

static const char *scalar_of(const yaml_node_t *node) {
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static bool is_null(const yaml_node_t *node) {
    static const char *const spellings[] = {"", "~", "null", "Null", "NULL"};
    for (int i = 0; scalar_of(node) && i < COUNT_OF(spellings); i++)
        if (strcmp(scalar_of(node), spellings[i]) == 0)
            return node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    return false;
}

static orthic_status visit_map(map_reader *reader, const yaml_node_t *map, const char *prefix,
                               int depth, orthic_error *error) {
    const yaml_node_pair_t *first = map->data.mapping.pairs.start;
    for (const yaml_node_pair_t *pair = first; pair < map->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_document_get_node(&reader->document, pair->key),
                          *value = yaml_document_get_node(&reader->document, pair->value);
        reader->line = key->start_mark.line;
        if (++reader->keys > MAX_ITEMS)
            return FAIL(error, ORTHIC_INVALID, "its aliases expand to over %d keys", MAX_ITEMS);
        if (!scalar_of(key))
            return FAIL(error, ORTHIC_INVALID, "a key must be a plain word");
        char name[MAX_KEY];
        snprintf(name, sizeof name, "%.120s%s%.120s", prefix, *prefix ? "." : "", scalar_of(key));
        for (const yaml_node_pair_t *earlier = first; earlier < pair; earlier++)
            if (strcmp(scalar_of(yaml_document_get_node(&reader->document, earlier->key)),
                       scalar_of(key)) == 0)
                return FAIL(error, ORTHIC_INVALID, "%s is set twice", name);
        if (value->type == YAML_MAPPING_NODE && depth < MAX_DEPTH)
            TRY(visit_map(reader, value, name, depth + 1, error));
        else if (!scalar_of(value))
            return FAIL(error, ORTHIC_INVALID, "%s must be a single value", name);
        else
            TRY(reader->visit(name, is_null(value) ? NULL : scalar_of(value), reader->argument,
                              error));
    }
    return ORTHIC_OK;
}

/* `*more` becomes false at the end of the text. */
static orthic_status visit_document(map_reader *reader, yaml_parser_t *parser, int *maps,
                                    bool *more, orthic_error *error) {
    if (!yaml_parser_load(parser, &reader->document)) {
        reader->line =
            parser->error == YAML_READER_ERROR ? parser->mark.line : parser->problem_mark.line;
        return parser->problem
                   ? FAIL(error, ORTHIC_INVALID, "this is not YAML: %s", parser->problem)
                   : FAIL(error, ORTHIC_NO_MEMORY, "no memory to read it");
    }
    const yaml_node_t *root = yaml_document_get_root_node(&reader->document);
    orthic_status status = ORTHIC_OK;
    *more = root;
    if (root && !is_null(root)) {
        reader->line = root->start_mark.line;
        if (root->type != YAML_MAPPING_NODE)
            status = FAIL(error, ORTHIC_INVALID, "settings are lines of the form 'key: value'");
        else if (++*maps > 1)
            status = FAIL(error, ORTHIC_INVALID, "a second YAML document begins; keep one");
        else
            status = visit_map(reader, root, "", 0, error);
    }
    yaml_document_delete(&reader->document);
    return status;
}

/* Loading takes quadratic time in the nesting and the anchors, so this pass bounds both. It leaves
 * any other fault to the next. */
static orthic_status check_size(yaml_parser_t *parser, size_t *line, orthic_error *error) {
    yaml_event_t event;
    for (int items = 0, nesting = 0; yaml_parser_parse(parser, &event); items++) {
        const yaml_event_type_t type = event.type;
        *line = event.start_mark.line;
        yaml_event_delete(&event);
        nesting += (type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT) -
                   (type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT);
        if (nesting > MAX_NESTING || items > MAX_ITEMS)
            return FAIL(error, ORTHIC_INVALID,
                        "settings may have up to %d keys and values, nested up to %d deep",
                        MAX_ITEMS, MAX_NESTING);
        if (type == YAML_STREAM_END_EVENT)
            break;
    }
    return ORTHIC_OK;
}

orthic_status yaml_map_visit(const char *name, const char *text, int64_t bytes,
                             yaml_pair_function *visit, void *argument, orthic_error *error) {
    map_reader reader = {.visit = visit, .argument = argument};
    orthic_status status = ORTHIC_OK;
    for (int pass = 0, maps = 0; pass < 2 && status == ORTHIC_OK; pass++) {
        yaml_parser_t parser;
        if (!yaml_parser_initialize(&parser))
            return FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", name);
        yaml_parser_set_input_string(&parser, (const unsigned char *)text, (size_t)bytes);
        if (pass == 0)
            status = check_size(&parser, &reader.line, error);
        for (bool more = pass == 1; more && status == ORTHIC_OK;)
            status = visit_document(&reader, &parser, &maps, &more, error);
        yaml_parser_delete(&parser);
    }
    return error_prefix(error, status, "%s, line %zu: ", name, reader.line + 1);
}
