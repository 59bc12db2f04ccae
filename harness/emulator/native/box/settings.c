/* Reads the `key value` lines that box.py writes. */
#include "box.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void assign(Box *box, const char *key, const char *value) {
#define X(name)                                                                                    \
    if (!strcmp(key, #name)) box->name = strtoll(value, NULL, 10);
    BOX_NUMBERS(X)
#undef X
    if (!strcmp(key, "device_name")) sscanf(value, "%95[^\n]", box->device_name);
    if (!strcmp(key, "driver_version")) sscanf(value, "%79[^\n]", box->driver_version);
    if (!strcmp(key, "gpu") && box->gpus < MAX_GPUS) sscanf(value, "%47s", box->uuids[box->gpus++]);
}

bool box_read(Box *box, const char *folder) {
    if (!folder) folder = getenv("VRAM_EMULATOR_BOX");
    if (!folder || strlen(folder) >= sizeof box->folder) return false;
    memset(box, 0, sizeof *box);
    strcpy(box->folder, folder);

    char path[sizeof box->folder + 16], key[64], value[256];
    snprintf(path, sizeof path, "%s/settings", box->folder);
    FILE *file = fopen(path, "re");
    if (!file) return false;
    while (fscanf(file, "%63s %255[^\n]", key, value) == 2) assign(box, key, value);
    fclose(file);
    return box->gpus > 0;
}

bool box_is_lost(const Box *box, int gpu) {
    char path[sizeof box->folder + 24];
    snprintf(path, sizeof path, "%s/lost-%d", box->folder, gpu);
    return box->nvml_lost >> gpu & 1 || !access(path, F_OK);
}
