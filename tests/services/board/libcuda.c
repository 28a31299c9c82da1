/* A stand-in for the CUDA driver of a board that the tests cannot have. Its "GPU" memory is the heap. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef void (*Work)(void);
static int capturing;
static Work captured;

static const char *setting(const char *name, const char *otherwise) { return getenv(name) ? getenv(name) : otherwise; }

/* How the stand-in TensorRT puts work in a stream. Returns whether it was captured. */
int launch(Work work) {
    if (capturing) captured = work; else work();
    return capturing;
}

int cuInit(void) { return atoi(setting("BOARD_CUDA_ERROR", "0")); }
int cuGetErrorName(int code, const char **name) { *name = "CUDA_ERROR_NO_DEVICE"; return 0; }
int cuDriverGetVersion(int *version) { *version = 11040; return 0; }
int cuDeviceGet(int *device) { *device = 0; return 0; }
int cuDeviceGetName(char *name) { strcpy(name, setting("BOARD_GPU", "Xavier")); return 0; }
int cuDeviceTotalMem_v2(size_t *size) { *size = (size_t)7765 << 20; return 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { *free = *total = (size_t)7765 << 20; return 0; }
int cuDeviceGetAttribute(int *value, int which) {
    int major, minor;
    sscanf(setting("BOARD_CAPABILITY", "7.2"), "%d.%d", &major, &minor);
    *value = which == 75 ? major : which == 76 ? minor : which == 16 ? 6 : 1;
    return 0;
}

#define NOTHING(name) int name(void) { return 0; }
NOTHING(cuCtxSetCurrent) NOTHING(cuStreamSynchronize) NOTHING(cuGraphDestroy) NOTHING(cuGraphExecDestroy)
#define CREATE(name) int name(void **handle) { *handle = malloc(sizeof(double)); return 0; }
CREATE(cuDevicePrimaryCtxRetain) CREATE(cuStreamCreate) CREATE(cuEventCreate)
#define ALLOCATE(name) int name(void **memory, size_t size) { return (*memory = malloc(size)) ? 0 : 2; }
ALLOCATE(cuMemAlloc_v2) ALLOCATE(cuMemAllocHost_v2)
#define FREE(name) int name(void *memory) { free(memory); return 0; }
FREE(cuMemFree_v2) FREE(cuMemFreeHost) FREE(cuStreamDestroy_v2) FREE(cuEventDestroy_v2)
#define COPY(name) int name(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
COPY(cuMemcpyHtoDAsync_v2) COPY(cuMemcpyDtoHAsync_v2)

int cuEventRecord(double *event) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *event = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
    return 0;
}
int cuEventElapsedTime(float *time, double *start, double *end) { *time = *end - *start; return 0; }

int cuStreamBeginCapture_v2(void) { capturing = 1; return 0; }
int cuStreamEndCapture(void *stream, Work *graph) { capturing = 0; *graph = captured; return 0; }
int cuGraphInstantiate(Work *ready, Work graph) { *ready = graph; return 0; }
int cuGraphLaunch(Work graph) { if (!getenv("BOARD_EMPTY_GRAPHS")) graph(); return 0; }
