#pragma once

/* A capture's own flag beside enum record_flag. Only the far one of two taps saw the frame, so its
 * time at the near one is a guess, which a queue between them makes too late. */
#define RECORD_RETIMED (1U << 7)
