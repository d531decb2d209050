/* The progress line: redrawn in place on a terminal, an occasional plain line elsewhere, and
 * absent from work that is over in a moment. */
#ifndef COMMON_PROGRESS_H
#define COMMON_PROGRESS_H

#include "base/error.h"

/* Begins counting `unit`s (a plural, such as "tokens") from `done`. `total` is 0 if unknown. */
void progress_start(const char *unit, double done, double total);

/* For work whose total becomes clearer as it goes. */
void progress_set_total(double total);

/* Cheap enough to call often. Shows the text, then the rate and the time left. */
void progress_update(double done, const char *format, ...) TN_PRINTF(2);

/* Takes the line off the terminal, to make way for other output. */
void progress_erase(void);

/* A number as people say it: "950", "12.3k", "6.68M". */
typedef struct short_text {
    char text[24];
} short_text;
short_text abbreviated(double number);

#endif
