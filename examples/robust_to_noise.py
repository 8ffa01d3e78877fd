"""Train on digits with and without noise augmentation, and test both models on noisy images."""

from sklearn.model_selection import train_test_split

import xorcube as xc

images, labels, _ = xc.datasets.load_digits()
X_train, X_test, y_train, y_test = train_test_split(images, labels, stratify=labels, random_state=0)
X_test_noisy = xc.Augment(field_noise=1.0, random_state=0).fit_transform(X_test)

readout = xc.CNNClassifier([xc.Conv(16), xc.Pool()], epochs=30, standardize=False)
for augment in [None, xc.Augment(rotation=8, field_noise=1.0)]:
    model = xc.CubeClassifier(readout=readout, augment=augment, random_state=0)
    model.fit(X_train, y_train)
    clean_accuracy = model.score(X_test, y_test)
    noisy_accuracy = model.score(X_test_noisy, y_test)
    print(f"clean {clean_accuracy:.3f}, noisy {noisy_accuracy:.3f}, augment={augment}")
