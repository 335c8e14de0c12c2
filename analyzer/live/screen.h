/* Draws views in a terminal. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "common/util/error.h"

struct screen;

int screen_open(struct screen **screen, struct error *err);
void screen_close(struct screen *screen);

/* It keeps the view, to draw it again when a key or a new size asks for that. */
void screen_show(struct screen *screen, json_t *view);

/* Acts on the keys pressed so far. False: the user wants to quit. */
bool screen_take_keys(struct screen *screen);
