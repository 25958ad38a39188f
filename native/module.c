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

static bool is_rgb(const Py_buffer *array) {
    return array->ndim == 3 && array->shape[2] == 3 && (!array->format || !strcmp(array->format, "B"));
}

static PyObject *run(const Plan *plan, const Source *source, PyObject *array) {
    Py_buffer out;
    if (PyObject_GetBuffer(array, &out, PyBUF_RECORDS)) return NULL;
    const bool fits = is_rgb(&out) && out.shape[0] == plan->rows.outputs && out.shape[1] == plan->columns.outputs;
    bool is_done = false;
    if (fits) {
        const Target target = {out.buf, out.strides[0], out.strides[1], out.strides[2]};
        Py_BEGIN_ALLOW_THREADS
        is_done = resample(plan, source, target);
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&out);
    if (!fits) return refuse("the target is not uint8 of the window's height x width x 3");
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
        result = fits ? run(plan, &source, target) : refuse("a plane is too small for the plan");
    }
    PyBuffer_Release(&y);
    PyBuffer_Release(&u);
    PyBuffer_Release(&v);
    return result;
}

static PyObject *from_rgb(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *array, *target;
    if (!PyArg_ParseTuple(arguments, "OOO", &capsule, &array, &target)) return NULL;
    const Plan *plan = PyCapsule_GetPointer(capsule, PLAN);
    Py_buffer in;
    if (!plan || PyObject_GetBuffer(array, &in, PyBUF_RECORDS_RO)) return NULL;
    PyObject *result;
    if (!is_rgb(&in) || in.strides[2] != 1 || (in.strides[1] != 3 && in.shape[1] > 1)) {
        result = refuse("the source is not packed uint8 RGB");
    } else if (last_of(&plan->rows) >= in.shape[0] || last_of(&plan->columns) >= in.shape[1]) {
        result = refuse("the source is too small for the plan");
    } else {
        const Source source = {.planes = {in.buf}, .strides = {in.strides[0]}};
        result = run(plan, &source, target);
    }
    PyBuffer_Release(&in);
    return result;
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
