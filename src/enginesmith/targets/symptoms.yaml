# What `explain` knows. `pattern` is a regular expression, and `cause` may use its groups. On one line of a log, an
# earlier entry wins. An entry that `follows` is seen after, or beside, the real cause. One that is
# `survivable` is no cause where it is only a warning.

- code: old-release
  pattern: 'Invalid global read of size 16|[Aa]ddress \S+ is misaligned|misaligned address'
  cause: >-
    A kernel read a misaligned address. TensorRT 4's scale kernel does that on MobileNet's unfused batch norms; no other
    cause is known.
  fix: Move to JetPack 4.6 or later.

- code: extra-binding
  pattern: 'Input/output name not found in network'
  cause: The names given to trtexec do not cover the engine's bindings. NMS_TRT adds a second output, NMS_1.
  fix: Name every binding. `enginesmith check` lists them, and `build` prints the trtexec command.

- code: input-order
  pattern: '(?:width|height) with padding must always be at least'
  cause: A kernel is larger than its image, usually because the input's sizes were registered in the wrong order.
  fix: '`enginesmith check FILE --input NAME=SIZES` gives the right sizes and registration.'

- code: input-order
  pattern: '(?<!\S)(\S+): ?kernel weights has count (\d+) but (\d+) was expected'
  cause: '{0} has {1} weights, and its input needs {2}. Usually the input''s sizes were registered in the wrong order.'
  fix: '`enginesmith check FILE --input NAME=SIZES` gives the right sizes and registration.'

- code: plugin-lifetime
  pattern: 'PluginLayer::getOutputForm'
  cause: >-
    TensorRT used a plugin that had been freed. A factory that keeps one pointer for each layer type frees the earlier
    layer's plugin.
  fix: >-
    Keep every instance alive until the build ends, or let enginesmith convert Slice and Normalize with no plugin.

- code: operand-order
  pattern: 'isRegisteredConst\(node\.inputs\(1\)\)'
  cause: A convolution's second operand is not its kernel. Surgery put the data last.
  fix: '`enginesmith check` on the file names the node, and `--fix` repairs it.'

- code: operand-order
  pattern: 'Parser error: (\S+): Invalid shape'
  cause: The operands of {0} are in the wrong order.
  fix: '`enginesmith check` on the file names the node, and `--fix` repairs it.'

- code: h5py-version
  pattern: '''str'' object has no attribute ''decode'''
  cause: This Keras needs h5py 2, and h5py 3 is installed.
  fix: Install h5py 2.10.0, or convert with enginesmith, whose toolchains pin it.

- code: lambda-layer
  pattern: 'bad marshal data'
  cause: A Lambda layer holds bytecode from another Python.
  fix: Give the model's Python definition with its weights, or use the Python that saved it.

- code: training-mode
  pattern: 'Switch.*incompatible with expected|Unsupported operation _(?:Switch|Merge|RandomUniform)\b'
  cause: The graph was frozen with its training branches.
  fix: Freeze it in inference mode, or give enginesmith its .h5, checkpoint or SavedModel.

- code: lost-value
  pattern: 'constant weights has count 0'
  cause: 'A constant is empty: a batch norm was frozen for training, or a float16 or int64 value was lost.'
  fix: '`enginesmith check` on the file names the node, and `--fix` repairs it.'

- code: tensorflow-version
  pattern: 'cannot import name ''GraphDef''|''tensorflow'' has no attribute ''(?:GraphDef|NodeDef|AttrValue|gfile)'''
  cause: NVIDIA's uff was imported under TensorFlow 2.
  fix: Use TensorFlow 1, or `enginesmith convert`, which needs none.

- code: converter-missing
  pattern: 'convert-to-uff: (?:command )?not found|No module named ''?(?:uff|graphsurgeon)\b'
  cause: NVIDIA's converter is a separate install; PyPI's `uff` is only a placeholder.
  fix: Use `enginesmith convert`, or install the packages that come with TensorRT.

- code: output-name
  pattern: '(?<!\S)([\w./:-]+) was not found in the graph|Could not find output blob (\S+)'
  cause: The graph has no node {0}.
  fix: '`enginesmith inspect` lists the graph''s outputs.'

- code: surgery-mismatch
  pattern: 'KeyError: ''(\w+/[\w/]+)'''
  cause: The config names {0}, which this graph lacks. Keras makes another graph when it sees no GPU.
  fix: '`enginesmith convert` needs no config for Mask R-CNN or an SSD.'

- code: input-name
  pattern: 'Parser error: (\S+): Invalid number of Dimensions 0'
  cause: The input {0} was not registered. The script registers another name, or too few inputs.
  fix: '`enginesmith check` on the file prints how to register each input.'

- code: unreadable-file
  pattern: 'Unsupported number of graph 0|(?:Uff|UFF|Caffe)Parser: Could not open'
  cause: The parser found no model at that path. The file is missing or empty, or is of another kind.
  fix: Check the path from the folder that the program runs in, and run `enginesmith check` on the file.

- code: conversion
  pattern: 'Transpose permutation has op \w+, expected Const|ellipsis_mask not supported|func had bad type or is not present'
  cause: NVIDIA's converter has no form for a transpose, a slice or a reduction as this graph spells it.
  fix: Convert the original model with enginesmith.

- code: operand-count
  pattern: 'IndexError: list index out of range'
  cause: If this is from NVIDIA's converter, surgery has left a node without one of its operands.
  fix: '`enginesmith convert` needs no config for Mask R-CNN or an SSD, and checks any surgery.'

- code: plugin-missing
  pattern: 'Unsupported operation _(\w+_TRT|CropAndResize|Proposal)\b|(?:getPluginCreator could not|Cannot) find plugin:? (\w+)'
  cause: The plugin {0} is not registered in this process.
  fix: Call init_libnvinfer_plugins first. If this TensorRT lacks it, build and load a library that has it.

- code: unsupported-op
  pattern: 'Unsupported operation _(\w+)'
  cause: NVIDIA's converter had no form for TensorFlow's {0}, and wrote it as a plugin that nothing provides.
  fix: Convert the original model with enginesmith.

- code: plugin-inputs
  pattern: 'CHECK failed: \(index\) < \(current_size_\)'
  cause: The parser read an input that a node lacks, usually at a GridAnchor that surgery left with none.
  fix: '`enginesmith check` on the file names the node, and `--fix` repairs it.'

- code: shape
  pattern: 'Reshape: -1 dimension specified more than 1 time'
  cause: A reshape has two unknown sizes, because the graph was exported with an unknown batch.
  fix: Export it with a batch of 1, or convert it with enginesmith.

- code: plugin-field
  pattern: 'numPriors ?\* ?numLocClasses'
  cause: >-
    NMS_TRT's locations do not fit its priors: inputOrder does not match the wiring, or featureMapShapes the image size.
  fix: '`enginesmith check` on the file names the node, and `--fix` repairs it.'

- code: plugin-field
  pattern: 'numPriors ?\* ?param\.numClasses'
  cause: NMS_TRT's numClasses is wrong. It counts the background.
  fix: '`enginesmith check` on the file names the node, and `--fix` repairs it.'

- code: plugin-inputs
  pattern: 'nbInputDims == 3'
  cause: 'NMS_TRT does not have exactly three inputs: locations, confidences and priors.'
  fix: '`enginesmith check` on the file names the node, and `--fix` repairs it.'

- code: plugin-field
  pattern: '(?i)assert.*nmsPlugin\.cpp|nmsPlugin\.cpp.*assert'
  cause: 'NMS_TRT''s inputs do not fit its fields: numClasses, inputOrder or the anchors'' featureMapShapes.'
  fix: '`enginesmith check` on the file names the node, and `--fix` repairs it.'
  follows: true

- code: plugin-field
  pattern: 'mConcatAxisID == 1|(?i:assert).*flattenConcat\.cpp'
  cause: >-
    FlattenConcat_TRT has no axis. The model or engine was made for an older script's own libflattenconcat.so, and
    TensorRT's plugin of that name got it.
  fix: '`enginesmith check` on the UFF file names the node, and `--fix` repairs it. Then build the engine again.'

- code: plugin-field
  pattern: 'fields\[i\]\.type == (?:nvinfer1::)?PluginFieldType'
  cause: A plugin's field has the wrong type, such as 1 where 1.0 is needed.
  fix: '`enginesmith check` on the file names the node, and `--fix` repairs it.'

- code: plugin-field
  pattern: 'mAnchorsCnt =='
  cause: ProposalLayer_TRT has anchors for another image size than the model's; by default, 1024 x 1024.
  fix: '`enginesmith check` on the file names the node, and `--fix` repairs it. That needs TensorRT 7.1 or later.'

- code: plugin-field
  pattern: 'mNbClasses \* 4'
  cause: DetectionLayer_TRT's num_classes is not the model's.
  fix: '`enginesmith check` on the file names the node, and `--fix` repairs it.'

- code: parser-refuses
  pattern: '(Unsupported binary op \w+ with constant \w+|Invalid scale mode|Invalid reduction axes|stack only support for Constants|does not support axis shrinking|Concat operation axis is out of bounds|out of bounds slice|Order size is not matching|Reshape: Volume mismatch|dim size mismatch between begin/end|lRNLayer\.h::setWindowSize|cannot be applied to the batch dimension|parsePad)'
  cause: TensorRT's parser cannot take a node as it was written ({0}).
  fix: '`enginesmith check` on the file names the node, and `--fix` repairs it.'

- code: lost-value
  pattern: 'Invalid DataType value|No reduction axes are specified'
  cause: The graph has a float64, int64 or uint8 value, which NVIDIA's converter or TensorRT's parser lacks.
  fix: Convert the original model with enginesmith.

- code: caffe-parser
  pattern: 'Flatten layer ignored'
  cause: TensorRT's Caffe parser skips Flatten, so later shapes do not fit.
  fix: Convert the original model with enginesmith.

- code: caffe-parser
  pattern: 'has no field named \"(\w+)\"'
  cause: The prototxt uses {0}, which is from a fork of Caffe.
  fix: Convert the original model with enginesmith.

- code: caffe-parser
  pattern: 'could not parse layer type (\w+)'
  cause: TensorRT's Caffe parser lacks the layer type {0}.
  fix: Convert the original model with enginesmith.

- code: caffe-parser
  pattern: 'Plugin layer output count is not equal to caffe output count'
  cause: DetectionOutput has one top, and its plugin two results.
  fix: Convert the original model with enginesmith.

- code: caffe-weights
  pattern: 'Weights for layer (\S+) doesn''t exist'
  cause: The caffemodel has no weights for the layer {0}. It belongs to another prototxt, or its download failed.
  fix: '`enginesmith check PROTOTXT --with CAFFEMODEL` tells which.'

- code: caffe-parser
  pattern: 'Error parsing text-format ditcaffe\.NetParameter: (\d+):'
  cause: TensorRT's Caffe parser cannot read line {0} of the prototxt.
  fix: '`enginesmith check` on the prototxt names the fault. If it finds none, convert the model with enginesmith.'

- code: onnx-input
  pattern: 'Unsupported ONNX data type: UINT8'
  cause: The ONNX file holds the detector's own preprocessing, which takes bytes.
  fix: Convert the original model with enginesmith.

- code: onnx-input
  pattern: 'no optimization profile has been defined'
  cause: The ONNX file's batch size is open.
  fix: Give trtexec --shapes, or build with enginesmith, which fixes it to engine.batch.

- code: other-gpu
  pattern: 'expecting compute (\d+\.\d+) got compute (\d+\.\d+)'
  cause: The engine was built for compute capability {1}, and this GPU has {0}.
  fix: Build it on this board, with `--target`.

- code: other-release
  pattern: 'expecting library version (\d[\d.]*\d) got (\d[\d.]*\d)'
  cause: The engine was built by TensorRT {1}, and this is {0}.
  fix: Build it again.

- code: other-release
  pattern: 'Version tag does not match'
  cause: The engine was built by another TensorRT.
  fix: Build it again.

- code: unreadable-file
  pattern: 'Magic tag does not match|magicTag ?== ?\S*MAGIC_TAG'
  cause: The file is not an engine of this TensorRT. It is damaged, of another kind, or from another release.
  fix: Check the path, or build the engine again.

- code: memory
  pattern: '\bKilled[ \t]*$|\d Killed |(?i:out of memory)|OutOfMemory|bad_alloc|Cannot allocate memory'
  cause: Memory ran out.
  fix: Stop the desktop, add 4 GB of swap on disk, or lower the workspace.
  survivable: true

- code: old-script
  pattern: 'Builder'' object has no attribute ''(\w+)'''
  cause: The script sets {0} on the builder, as TensorRT 7 allowed.
  fix: Use the builder's config, or build with enginesmith.

- code: no-parser
  pattern: 'has no attribute ''(?:Uff|Caffe)Parser''|Nv(?:Uff|Caffe)Parser\.h: No such file|libnvparsers\S*: cannot open|(?i:legacy caffe models? .*not supported)'
  cause: TensorRT 9 and later have no UFF or Caffe parser.
  fix: Convert the model to .onnx, or use JetPack 6.0 or older.

- code: fp16-overflow
  pattern: 'out of FP16 range|Detected NaN values|Detected (?:FP32 )?infinity values|converted to closest finite FP16'
  cause: Some values do not fit FP16.
  fix: Build in FP32, or name those layers in the recipe's engine.fp32_layers.
  follows: true

- code: unsupported-op
  pattern: 'No conversion function registered for layer: (?!\w*(?:_TRT|Plugin)\b|CropAndResize|Proposal)(\w+) yet'
  cause: NVIDIA's converter has no form for TensorFlow's {0}. It wrote a plugin of that name, which TensorRT lacks.
  fix: Unless you have such a plugin, convert the original model with enginesmith.
  follows: true

- code: plugin-twice
  pattern: 'Could not register plugin creator[-: ]*(\w+)'
  cause: '{0} was registered twice. That is harmless: the first one is used.'
  fix: Drop the extra plugin library on TensorRT 7 and later.
  follows: true

- code: earlier-error
  pattern: 'Network must have at least one output|''NoneType'' object has no attribute ''(?:serialize|create_execution_context)'''
  cause: The parser or the builder had already failed, and the script went on.
  fix: Run it again with the logger at WARNING or more, and explain that log.
  follows: true
