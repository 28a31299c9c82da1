"""From TensorFlow's, Caffe's and a UFF file's ops to the graph's."""
