#include "template/values/dictionary.h"

#include "template/values/numbers.h"

enum { MOST_WITHOUT_BUCKETS = 16 };

/* Keys that are equal in Python, such as 1, 1.0 and True, share a bucket. */
static int64_t first_bucket(const dictionary *dict, value key) {
    uint64_t hash = 0xcbf29ce484222325U;
    if (is_integer(key))
        hash = (uint64_t)key.integer;
    else if (key.kind == VALUE_FLOAT && key.real > -9e18 && key.real < 9e18)
        hash = (uint64_t)(int64_t)key.real;
    for (int64_t i = 0; key.kind == VALUE_STRING && i < key.count; i++)
        hash = (hash ^ (unsigned char)key.text[i]) * 0x100000001b3U;
    return (int64_t)((hash * 0x9e3779b97f4a7c15U >> 24) % (uint64_t)(2 * dict->capacity));
}

static orthic_status same_key(runtime *r, const value *a, const value *b, bool *is_same) {
    int order = a->kind != b->kind;
    if (a->kind == VALUE_STRING && b->kind == VALUE_STRING) {
        *is_same = same_string(*a, *b);
        return a->count == b->count ? spend_on_bytes(r, a->count) : ORTHIC_OK;
    }
    if (is_number(*a) && is_number(*b))
        TRY(number_order(r, *a, *b, &order));
    *is_same = order == 0;
    return ORTHIC_OK;
}

/* `position` is -1 if the key is absent. `bucket` is then the free one for it, if there are any. */
static orthic_status locate(runtime *r, const dictionary *dict, value key, int64_t *position,
                            int64_t *bucket) {
    bool is_same = false;
    if (key.kind == VALUE_LIST || key.kind == VALUE_DICT)
        return WRONG_TYPE(r, "a dict's key", key);
    if (key.kind > VALUE_STRING)
        return REFUSE(r, "%s as a dict's key", type_name(key));
    if (!dict->buckets) {
        for (*position = dict->count - 1; *position >= 0; --*position) {
            TRY(same_key(r, &dict->keys[*position], &key, &is_same));
            if (is_same)
                break;
        }
        return ORTHIC_OK;
    }
    TRY(spend_on_bytes(r, key.count));
    for (*bucket = first_bucket(dict, key); (*position = dict->buckets[*bucket]) >= 0;
         *bucket = (*bucket + 1) % (2 * dict->capacity)) {
        TRY(spend(r, 1));
        TRY(same_key(r, &dict->keys[*position], &key, &is_same));
        if (is_same)
            break;
    }
    return ORTHIC_OK;
}

static orthic_status make_empty(runtime *r, int64_t capacity, dictionary *dict) {
    *dict = (dictionary){.capacity = capacity};
    TRY(runtime_allocate(r, capacity, 2 * sizeof(value), &dict->keys));
    dict->values = dict->keys + capacity;
    if (capacity > MOST_WITHOUT_BUCKETS) {
        TRY(runtime_allocate(r, capacity, 2 * sizeof(int64_t), &dict->buckets));
        memset(dict->buckets, -1, (size_t)capacity * 2 * sizeof(int64_t));
    }
    return ORTHIC_OK;
}

orthic_status dict_create(runtime *r, int64_t capacity, value *made) {
    *made = (value){.kind = VALUE_DICT};
    TRY(runtime_allocate(r, 1, sizeof(dictionary), &made->dict));
    return make_empty(r, capacity, made->dict);
}

orthic_status dict_find(runtime *r, const dictionary *dict, value key, const value **found) {
    int64_t position, bucket;
    TRY(locate(r, dict, key, &position, &bucket));
    *found = position < 0 ? NULL : &dict->values[position];
    return ORTHIC_OK;
}

orthic_status dict_set(runtime *r, dictionary *dict, value key, value item) {
    int64_t position, bucket = 0;
    TRY(spend(r, 1));
    TRY(locate(r, dict, key, &position, &bucket));
    if (position < 0 && dict->count == dict->capacity) {
        const dictionary full = *dict;
        TRY(make_empty(r, 2 * full.capacity + 4, dict));
        for (int64_t i = 0; i < full.count; i++)
            TRY(dict_set(r, dict, full.keys[i], full.values[i]));
        return dict_set(r, dict, key, item);
    }
    if (position < 0) {
        dict->keys[position = dict->count++] = key;
        if (dict->buckets)
            dict->buckets[bucket] = position;
    }
    dict->values[position] = item;
    return ORTHIC_OK;
}
