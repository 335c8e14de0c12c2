#include "analyzer/verdict/coverage.h"

struct coverage_row *coverage_row(struct coverage_row **rows, enum role role)
{
    struct coverage_row *row = FIND(item, *rows, item->role == role);

    return row ? row : APPEND(*rows, (struct coverage_row){ .role = role });
}

void coverage_note(struct coverage_row *row, struct covered covered)
{
    struct covered *known = FIND(item, row->keys, text_is(item->key, covered.key));

    covered.needs_answer &= covered.state == COVERAGE_OPEN;
    if (covered.state != COVERAGE_OPEN && covered.state != COVERAGE_DOES_NOT_APPLY)
        covered.reason = NULL;
    else if (covered.device && *covered.device && strcmp(covered.device, SWITCH_DEVICE) != 0)
        covered.reason = textf("on %s, %s", covered.device, covered.reason);
    if (!known) {
        APPEND(row->keys, covered);
    } else if (covered.state > known->state ||
               (covered.state == known->state && covered.needs_answer > known->needs_answer)) {
        covered.next = known->next;
        *known = covered;
    }
}

size_t coverage_count(struct coverage_row *rows, enum coverage_state state)
{
    size_t count = 0;

    EACH (row, rows)
        count += COUNT(key, row->keys, key->state == state);
    return count;
}

const char *coverage_shortfall(const struct result *result)
{
    const struct covered *first = NULL;
    size_t count = 0;

    EACH (row, result->coverage) {
        first = first ? first : FIND(key, row->keys, key->needs_answer);
        count += COUNT(key, row->keys, key->needs_answer);
    }
    if (!first)
        return NULL;
    return count == 1 ? textf("%s is open: %s", first->key, first->reason)
                      : textf("%s and %zu more are open: %s", first->key, count - 1, first->reason);
}
