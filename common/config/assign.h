/* Lays files and --set over drafts. The only user of libconfig. */
#pragma once

#include "common/config/draft.h"

struct document;

/* Parses UTF-8 text. `label` must outlive every draft that the document is assigned to. */
int document_parse(const char *label, const char *text, struct document **document,
                   struct error *err);
void document_free(struct document *document);

/* What `base` names, and where; NULL when the document starts from nothing. */
int document_base(const struct document *document, const char **base, struct origin *origin,
                  struct error *err);

/* Groups merge; lists replace. */
int assign_document(struct draft *draft, const struct document *document, struct error *err);

/* Applies KEY=VALUE to whichever draft has the key. A part that is left out is NULL. */
int assign_set(struct draft *scenario, struct draft *testbed, const char *label, const char *set,
               struct error *err);
