/* vidprep.media._resample: checks every argument, and runs the pass without the GIL. _resample.pyi has the API. */
#include <Python.h>
#include <string.h>

#include "resample.h"

static const char PLAN[] = "vidprep.media._resample.Plan";

static PyObject *refuse(const char *message) {
    PyErr_SetString(PyExc_ValueError, message);
    return NULL;
}

static void free_capsule(PyObject *capsule) { plan_free(PyCapsule_GetPointer(capsule, PLAN)); }

static PyObject *plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Axis y, x;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "(iiiii)(iiiii)s", &y.start, &y.length, &y.scaled_length, &y.window_start,
                          &y.window_length, &x.start, &x.length, &x.scaled_length, &x.window_start,
                          &x.window_length, &name))
        return NULL;
    const Kernels *kernels = strcmp(name, portable_kernels.name) ? avx2_kernels() : &portable_kernels;
    if (!kernels || strcmp(name, kernels->name)) return refuse("these kernels are not in KERNELS");
    if (!axis_is_valid(y) || !axis_is_valid(x)) return refuse("an axis is out of range");
    Plan *made = plan_new(y, x, kernels);
    if (!made) return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(made, PLAN, free_capsule);
    if (!capsule) plan_free(made);
    return capsule;
}

/* 'B' for uint8, 'H' for uint16, 'f' for float32, and otherwise 0. NumPy marks unaligned arrays with '='. */
static char type_of(const Py_buffer *array) {
    const char *format = array->format ? array->format + (array->format[0] == '=') : "B";
    return format[0] && !format[1] && strchr("BHf", format[0]) ? format[0] : 0;
}

static bool is_rgb(const Py_buffer *array) { return array->ndim == 3 && array->shape[2] == 3 && type_of(array); }

/* There is one source, and `types` are those that it can be written as. */
static PyObject *run(const Plan *plan, const Source *source, const DeepSource *deep, const char *types,
                     PyObject *array) {
    Py_buffer out;
    if (PyObject_GetBuffer(array, &out, PyBUF_RECORDS)) return NULL;
    const char type = type_of(&out);
    const bool fits = is_rgb(&out) && strchr(types, type) && out.shape[0] == plan->rows.outputs &&
                      out.shape[1] == plan->columns.outputs;
    bool is_done = false;
    if (fits) {
        const Target target = {out.buf, out.strides[0], out.strides[1], out.strides[2]};
        Py_BEGIN_ALLOW_THREADS
        is_done = source ? resample(plan, source, target) : resample_deep(plan, deep, type == 'f', target);
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&out);
    if (!fits) return refuse("the target is not the window's height x width x 3, of a type that suits the source");
    return is_done ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static bool holds(const Py_buffer *plane, int stride, int last_row, int last_column) {
    return last_column < stride && (int64_t)last_row * stride + last_column < plane->len;
}

static int last_of(const Filter *filter) { return filter->first + filter->span - 1; }

static PyObject *from_yuv(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *target, *result = NULL;
    Py_buffer y, u, v;
    int strides[3], is_420;
    Matrix m;
    if (!PyArg_ParseTuple(arguments, "Oy*iy*iy*ip(hhhhhh)O", &capsule, &y, &strides[0], &u, &strides[1], &v,
                          &strides[2], &is_420, &m.black, &m.luma, &m.red_v, &m.green_u, &m.green_v, &m.blue_u,
                          &target))
        return NULL;
    const Plan *plan = PyCapsule_GetPointer(capsule, PLAN);
    if (plan) {
        const int row = last_of(&plan->rows), column = last_of(&plan->columns);
        const Source source = {{y.buf, u.buf, v.buf}, {strides[0], strides[1], strides[2]}, is_420, &m};
        const bool fits = holds(&y, strides[0], row, column) && holds(&u, strides[1], row >> is_420, column / 2) &&
                          holds(&v, strides[2], row >> is_420, column / 2);
        result = fits ? run(plan, &source, NULL, "B", target) : refuse("a plane is too small for the plan");
    }
    PyBuffer_Release(&y);
    PyBuffer_Release(&u);
    PyBuffer_Release(&v);
    return result;
}

/* Whether an image of two or more dimensions has aligned rows of `channels` packed samples that cover the plan. */
static bool covers(const Py_buffer *image, const Plan *plan, int channels) {
    const Py_ssize_t size = image->itemsize;
    return (image->strides[1] == channels * size || image->shape[1] == 1) && image->strides[0] % size == 0 &&
           (uintptr_t)image->buf % size == 0 && last_of(&plan->rows) < image->shape[0] &&
           last_of(&plan->columns) < image->shape[1];
}

static PyObject *from_rgb(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *array, *target;
    if (!PyArg_ParseTuple(arguments, "OOO", &capsule, &array, &target)) return NULL;
    const Plan *plan = PyCapsule_GetPointer(capsule, PLAN);
    Py_buffer in;
    if (!plan || PyObject_GetBuffer(array, &in, PyBUF_RECORDS_RO)) return NULL;
    PyObject *result;
    if (is_rgb(&in) && in.strides[2] == in.itemsize && covers(&in, plan, 3)) {
        const char types[] = {type_of(&in), 0};
        const Source source = {.planes = {in.buf}, .strides = {in.strides[0]}};
        const DeepSource deep = {.planes = {in.buf}, .strides = {in.strides[0]}};
        result = run(plan, types[0] == 'B' ? &source : NULL, &deep, types, target);
    } else {
        result = refuse("the source is not packed RGB that covers the plan");
    }
    PyBuffer_Release(&in);
    return result;
}

/* Planes of uint16 YUV if there is a matrix, and else of uint8 RGB. */
static PyObject *run_on_planes(PyObject *capsule, PyObject *arrays[3], const DeepMatrix *matrix, PyObject *target) {
    const Plan *plan = PyCapsule_GetPointer(capsule, PLAN);
    if (!plan) return NULL;
    Py_buffer in[3];
    Source source = {0};
    DeepSource deep = {.matrix = matrix};
    PyObject *result = NULL;
    bool fits = true;
    int held = 0;
    for (; held < 3 && !PyObject_GetBuffer(arrays[held], &in[held], PyBUF_RECORDS_RO); held++) {
        const Py_buffer *plane = &in[held];
        fits = fits && plane->ndim == 2 && type_of(plane) == (matrix ? 'H' : 'B') && covers(plane, plan, 1);
        source.planes[held] = deep.planes[held] = plane->buf;
        source.strides[held] = deep.strides[held] = fits ? plane->strides[0] : 0;
    }
    if (held == 3 && !fits) refuse("the source is not planes of the right type that cover the plan");
    else if (held == 3) result = run(plan, matrix ? NULL : &source, &deep, matrix ? "Hf" : "B", target);
    while (held) PyBuffer_Release(&in[--held]);
    return result;
}

static PyObject *from_planar_rgb(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *planes[3], *target;
    if (!PyArg_ParseTuple(arguments, "OOOOO", &capsule, &planes[0], &planes[1], &planes[2], &target)) return NULL;
    return run_on_planes(capsule, planes, NULL, target);
}

static PyObject *from_deep_yuv(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *planes[3], *target;
    DeepMatrix m;
    if (!PyArg_ParseTuple(arguments, "OOOO(ffffffff)O", &capsule, &planes[0], &planes[1], &planes[2], &m.widen,
                          &m.black, &m.luma_span, &m.red_v, &m.blue_u, &m.red_weight, &m.green_weight,
                          &m.blue_weight, &target))
        return NULL;
    return run_on_planes(capsule, planes, &m, target);
}

static int add_constants(PyObject *module) {
    const Kernels *fastest = avx2_kernels();
    PyObject *names = fastest ? Py_BuildValue("(ss)", fastest->name, portable_kernels.name)
                              : Py_BuildValue("(s)", portable_kernels.name);
    const int status = PyModule_AddObjectRef(module, "KERNELS", names);
    Py_XDECREF(names);
    return status || PyModule_AddIntMacro(module, MAX_SHRINK) || PyModule_AddIntMacro(module, MAX_SIDE) ? -1 : 0;
}

static PyMethodDef methods[] = {
    {"plan", plan, METH_VARARGS, NULL},
    {"from_yuv", from_yuv, METH_VARARGS, NULL},
    {"from_rgb", from_rgb, METH_VARARGS, NULL},
    {"from_planar_rgb", from_planar_rgb, METH_VARARGS, NULL},
    {"from_deep_yuv", from_deep_yuv, METH_VARARGS, NULL},
    {0},
};
static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, add_constants},
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_resample", .m_methods = methods, .m_slots = slots};

PyMODINIT_FUNC PyInit__resample(void) { return PyModuleDef_Init(&definition); }
