/* Draws views in a terminal. */
#pragma once

#include "analyzer/live/view.h"

struct screen;

int screen_open(struct screen **screen, struct error *err);
void screen_close(struct screen *screen);

/* It copies the view, to draw it again when a key or a new size asks for that. */
void screen_show(struct screen *screen, const struct view *view);

/* Acts on the keys pressed so far. False: the user wants to quit. */
bool screen_take_keys(struct screen *screen);
